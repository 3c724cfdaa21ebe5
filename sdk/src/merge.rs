//! Carries a middleware's changes over to data whose shape it only partly knows.

use serde_json::Value;

/// Makes in `original` the changes that turned `base` into `changed`. Keys that neither has
/// survive. Anything but an object is replaced whole.
pub fn merge(base: &Value, changed: &Value, original: &mut Value) {
    let (Value::Object(base), Value::Object(fields), Value::Object(kept)) =
        (base, changed, &mut *original)
    else {
        return original.clone_from(changed);
    };
    kept.retain(|key, _| fields.contains_key(key) || !base.contains_key(key));
    for (key, value) in fields {
        let before = base.get(key);
        if before != Some(value) {
            merge(before.unwrap_or(&Value::Null), value, kept.entry(key).or_insert(Value::Null));
        }
    }
}
