//! A setting that is either a value or the word "auto".

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub fn serialize<T: Serialize, S: Serializer>(value: &Option<T>, to: S) -> Result<S::Ok, S::Error> {
    match value {
        Some(value) => value.serialize(to),
        None => to.serialize_str("auto"),
    }
}

pub fn deserialize<'de, T: DeserializeOwned, D: Deserializer<'de>>(
    from: D,
) -> Result<Option<T>, D::Error> {
    match toml::Value::deserialize(from)? {
        value if value.as_str() == Some("auto") => Ok(None),
        value => value.try_into().map(Some).map_err(|error| Error::custom(error.message())),
    }
}
