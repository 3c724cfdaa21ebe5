//! Values with rules of their own. They are checked as they are deserialized, so that `toml`
//! adds the line and the key to each error.

use std::time::Duration;

use indexmap::IndexMap;
use semver::VersionReq;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::{Number, Value};

use super::PluginConfig;

/// Whether `part` can be a plugin's name or an instance's suffix.
pub(crate) fn is_id_part(part: &str) -> bool {
    let reserved = |c: char| matches!(c, ':' | '/' | '#') || c.is_whitespace() || c.is_control();
    !part.is_empty() && !part.contains(reserved)
}

#[derive(PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
struct Id(String);

impl TryFrom<String> for Id {
    type Error = String;

    fn try_from(id: String) -> Result<Self, String> {
        if id.splitn(2, ':').all(is_id_part) {
            return Ok(Self(id));
        }
        Err(format!(
            "{id:?} is not an instance id; write `name` or `name:suffix`, \
             with no `/`, `#`, whitespace or control characters"
        ))
    }
}

pub fn instances<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<IndexMap<String, PluginConfig>, D::Error> {
    let instances = IndexMap::<Id, PluginConfig>::deserialize(input)?;
    Ok(instances.into_iter().map(|(Id(id), plugin)| (id, plugin)).collect())
}

pub fn timeout<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Duration>, D::Error> {
    let millis = u64::deserialize(input).map_err(|_| {
        D::Error::custom("expected a whole number of milliseconds, or 0 for no limit")
    })?;
    Ok((millis > 0).then(|| Duration::from_millis(millis)))
}

pub fn version_range<'de, D: Deserializer<'de>>(input: D) -> Result<Option<VersionReq>, D::Error> {
    String::deserialize(input)?.parse().map(Some).map_err(|error| {
        D::Error::custom(format!("{error}; write a semver range such as \"^1.2\" or \">=1, <3\""))
    })
}

pub fn sha256<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    let digest = String::deserialize(input)?;
    if digest.len() != 64 || !digest.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Err(D::Error::custom("expected the 64 hex digits that `sha256sum` prints"));
    }
    Ok(Some(digest.to_ascii_lowercase()))
}

pub fn json<'de, D: Deserializer<'de>>(input: D) -> Result<Value, D::Error> {
    to_json(toml::Value::deserialize(input)?).map_err(D::Error::custom)
}

fn to_json(value: toml::Value) -> Result<Value, String> {
    Ok(match value {
        toml::Value::String(text) => text.into(),
        toml::Value::Integer(number) => number.into(),
        toml::Value::Float(number) => Number::from_f64(number)
            .ok_or_else(|| {
                format!("JSON cannot carry `{number}` to a plugin; use a finite number")
            })?
            .into(),
        toml::Value::Boolean(flag) => flag.into(),
        toml::Value::Datetime(time) => time.to_string().into(),
        toml::Value::Array(items) => items.into_iter().map(to_json).collect::<Result<_, _>>()?,
        toml::Value::Table(table) => table
            .into_iter()
            .map(|(key, value)| Ok((key, to_json(value)?)))
            .collect::<Result<_, String>>()?,
    })
}
