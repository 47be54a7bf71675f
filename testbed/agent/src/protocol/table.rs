use std::collections::BTreeMap;
use std::marker::PhantomData;

use trial::{Error, Result};

/// Things that requests have started, each under the id by which later requests name it.
pub struct Table<Id, T> {
    entries: BTreeMap<u32, T>,
    issued: u32,
    id: PhantomData<Id>,
}

impl<Id, T> Default for Table<Id, T> {
    fn default() -> Self {
        Self { entries: BTreeMap::new(), issued: 0, id: PhantomData }
    }
}

fn unknown_id() -> Error {
    Error::environment("the agent was asked about something that it is not running")
}

impl<Id: From<u32> + Into<u32>, T> Table<Id, T> {
    pub fn add(&mut self, thing: T) -> Id {
        self.issued += 1;
        self.entries.insert(self.issued, thing);
        self.issued.into()
    }

    pub fn get(&mut self, id: Id) -> Result<&mut T> {
        self.entries.get_mut(&id.into()).ok_or_else(unknown_id)
    }

    pub fn take(&mut self, id: Id) -> Result<T> {
        self.entries.remove(&id.into()).ok_or_else(unknown_id)
    }

    pub fn all(&mut self) -> impl Iterator<Item = &mut T> {
        self.entries.values_mut()
    }
}
