//! Values that may be written in full, as a table or a list, or in one word.
//!
//! serde's untagged enums would lose the position and the wording of an error inside the table.

use std::fmt;
use std::marker::PhantomData;

use loadgen::Sessions;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, DeserializeOwned, MapAccess, SeqAccess, Unexpected, Visitor};
use serde::{Deserialize, Deserializer};

pub trait Shorthand: Sized {
    type Full: DeserializeOwned;
    const EXPECTED: &str;

    fn from_full(full: Self::Full) -> Self;

    fn from_word(_word: &str) -> Option<Self> {
        None
    }

    fn from_number(_number: i64) -> Option<Self> {
        None
    }

    fn from_switch(_on: bool) -> Option<Self> {
        None
    }
}

pub fn deserialize<'de, T: Shorthand, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    deserializer.deserialize_any(Either(PhantomData))
}

struct Either<T>(PhantomData<T>);

impl<'de, T: Shorthand> Visitor<'de> for Either<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(T::EXPECTED)
    }

    fn visit_str<E: de::Error>(self, word: &str) -> Result<T, E> {
        T::from_word(word).ok_or_else(|| E::invalid_value(Unexpected::Str(word), &self))
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<T, E> {
        T::from_number(number).ok_or_else(|| E::invalid_value(Unexpected::Signed(number), &self))
    }

    fn visit_bool<E: de::Error>(self, on: bool) -> Result<T, E> {
        T::from_switch(on).ok_or_else(|| E::invalid_value(Unexpected::Bool(on), &self))
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<T, A::Error> {
        T::Full::deserialize(MapAccessDeserializer::new(table)).map(T::from_full)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<T, A::Error> {
        T::Full::deserialize(SeqAccessDeserializer::new(list)).map(T::from_full)
    }
}

impl Shorthand for Option<Sessions> {
    type Full = Sessions;
    const EXPECTED: &str = "true, false, or a table such as { mean_requests = 7 }";

    fn from_full(sessions: Sessions) -> Self {
        Some(sessions)
    }

    fn from_switch(on: bool) -> Option<Self> {
        Some(on.then(Sessions::default))
    }
}
