//! `plugins.toml`: the host's settings, the plugin instances and the preferred providers.

mod error;
mod values;

use std::fs::{self, File};
use std::io::Read;
use std::path::{self, Path, PathBuf};
use std::time::Duration;

use indexmap::IndexMap;
use semver::VersionReq;
use serde::Deserialize;
use serde_json::Value;

pub use error::{ConfigError, Problem};
pub(crate) use values::is_id_part;

const MAX_BYTES: u64 = 1 << 20;

/// A valid config file. Every path in it is absolute.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// Where it was read from. Symlinks are not resolved, so that they can be swapped.
    #[serde(skip)]
    pub path: PathBuf,
    #[serde(default)]
    pub host: HostConfig,
    /// Instances by id, in the file's order.
    #[serde(default, deserialize_with = "values::instances")]
    pub plugins: IndexMap<String, PluginConfig>,
    /// The preferred provider's id, by service.
    #[serde(default)]
    pub prefer: IndexMap<String, String>,
}

/// The `[host]` table. A timeout of `None` means no limit.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table, written as [host]")]
pub struct HostConfig {
    pub plugin_dirs: Vec<PathBuf>,
    #[serde(rename = "dispose_timeout_ms", deserialize_with = "values::timeout")]
    pub dispose_timeout: Option<Duration>,
    #[serde(rename = "start_timeout_ms", deserialize_with = "values::timeout")]
    pub start_timeout: Option<Duration>,
    #[serde(rename = "drain_timeout_ms", deserialize_with = "values::timeout")]
    pub drain_timeout: Option<Duration>,
    pub dev: bool,
    /// Where private copies of libraries go.
    pub copy_dir: Option<PathBuf>,
    /// A `tracing` filter.
    pub log: Option<String>,
}

/// A `[plugins.ID]` table.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table, written as [plugins.ID]")]
pub struct PluginConfig {
    pub enabled: bool,
    /// The library to use in place of the one in the plugin folders.
    pub path: Option<PathBuf>,
    #[serde(deserialize_with = "values::version_range")]
    pub version: Option<VersionReq>,
    /// The only build that may run, in lowercase hex.
    #[serde(deserialize_with = "values::sha256")]
    pub sha256: Option<String>,
    #[serde(deserialize_with = "values::json")]
    pub config: Value,
}

impl Config {
    /// Reads the file for a first start, where an empty file means the defaults.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        Self::read(path.as_ref(), true)
    }

    /// Reads the file for a running host. Editors truncate before they write, so a file with no
    /// keys is [`Problem::Empty`], and not an order to forget every setting.
    pub fn reload(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        Self::read(path.as_ref(), false)
    }

    /// The library files that instances name with `path`.
    pub fn library_paths(&self) -> impl Iterator<Item = &Path> {
        self.plugins.values().filter_map(|plugin| plugin.path.as_deref())
    }

    fn read(path: &Path, may_be_empty: bool) -> Result<Self, ConfigError> {
        Self::parse(path, may_be_empty)
            .map_err(|problem| ConfigError { path: path.into(), problem })
    }

    fn parse(path: &Path, may_be_empty: bool) -> Result<Self, Problem> {
        let text = read_text(path)?;
        let invalid = |error| Problem::invalid(&text, error);
        let table =
            toml::de::DeTable::parse(&text).map_err(|error| Problem::syntax(&text, error))?;
        if table.get_ref().is_empty() && !may_be_empty {
            return Err(Problem::Empty);
        }
        let config = Self::deserialize(toml::Deserializer::from(table)).map_err(invalid)?;
        Ok(config.anchored_at(path::absolute(path)?))
    }

    fn anchored_at(mut self, file: PathBuf) -> Self {
        let folder = file.parent().unwrap_or(&file);
        let libraries = self.plugins.values_mut().filter_map(|plugin| plugin.path.as_mut());
        let folders = self.host.plugin_dirs.iter_mut().chain(&mut self.host.copy_dir);
        for path in folders.chain(libraries) {
            *path = folder.join(&path).components().collect();
        }
        Self { path: file, ..self }
    }
}

/// The plugin that an instance id names: `greeter` for `greeter:fr`.
pub fn plugin_name(id: &str) -> &str {
    id.split_once(':').map_or(id, |(name, _)| name)
}

fn read_text(path: &Path) -> Result<String, Problem> {
    // Opening a named pipe would block.
    if !fs::metadata(path)?.is_file() {
        return Err(Problem::NotAFile);
    }
    let mut bytes = Vec::new();
    if File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        return Err(Problem::TooLarge);
    }
    String::from_utf8(bytes).map_err(Problem::encoding)
}

impl Default for HostConfig {
    fn default() -> Self {
        Self {
            plugin_dirs: vec!["plugins".into()],
            dispose_timeout: Some(Duration::from_secs(5)),
            start_timeout: Some(Duration::from_secs(30)),
            drain_timeout: Some(Duration::from_secs(30)),
            dev: false,
            copy_dir: None,
            log: None,
        }
    }
}

impl Default for PluginConfig {
    fn default() -> Self {
        let config = Value::Object(Default::default());
        Self { enabled: true, path: None, version: None, sha256: None, config }
    }
}
