//! One SQLite file of runs, labels and trials.

mod claim;
mod labels;
mod migration;
mod read;
mod runs;
mod write;

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::types::Type;
use rusqlite::{
    Connection, ErrorCode, MAIN_DB, OpenFlags, Row, Transaction, TransactionBehavior, ffi,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use trial::{Error, Result};

pub use claim::Claim;
pub use labels::Label;
pub use runs::{NewRun, Purpose, Run, RunId};

/// "cold" in ASCII. It tells a store from another program's database.
const APPLICATION_ID: i64 = 0x636f_6c64;
/// The version of `schema.sql`.
const VERSION: usize = 2;
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
/// Another process may be migrating a large store.
const BUSY_TIMEOUT_AT_OPENING: Duration = Duration::from_secs(300);

pub struct Store {
    db: Connection,
    path: PathBuf,
    /// Why the file could not be migrated, if `db` is only a copy of it in memory.
    unwritable: Option<Error>,
}

impl Store {
    pub fn open(path: &Path) -> Result<Self> {
        if !path.exists() {
            return Err(Error::input(format!(
                "there is no store at {}; make one with `coldserve run`, or name one with --store",
                path.display()
            )));
        }
        Self::open_or_create(path)
    }

    pub fn open_or_create(path: &Path) -> Result<Self> {
        let flags = OpenFlags::default() - OpenFlags::SQLITE_OPEN_URI;
        // The prefix keeps SQLite from reading `:memory:` or `file:` as anything but a file name.
        let db = Connection::open_with_flags(Path::new(".").join(path), flags)
            .map_err(|error| explain(path, &error))?;
        let store = Self { db, path: path.to_owned(), unwritable: None };
        let version = store.read(|db| {
            db.busy_timeout(BUSY_TIMEOUT_AT_OPENING).and_then(|()| schema_version(db))
        })?;
        let store = match version {
            None => Err(Error::input(format!(
                "{} is another program's database; name another file with --store",
                path.display()
            ))),
            Some(version) if version > VERSION => Err(Error::input(format!(
                "{} has schema version {version}, and this coldserve reads up to {VERSION}; upgrade coldserve",
                path.display(),
            ))),
            Some(VERSION) => Ok(store),
            Some(version) => match store.migrate() {
                Err(cause) if version > 0 => Self::migrate_in_memory(path, cause),
                migrated => migrated.map(|()| store),
            },
        }?;
        store.db.set_prepared_statement_cache_capacity(32);
        store.read(|db| db.busy_timeout(BUSY_TIMEOUT))?;
        store.read(|db| db.pragma_update(None, "foreign_keys", true)).map(|()| store)
    }

    /// Brings an empty database or an older store to [`VERSION`], in one transaction.
    fn migrate(&self) -> Result<()> {
        // Checking foreign keys would scan the trials for each row that the migration deletes.
        self.read(|db| db.execute_batch("PRAGMA foreign_keys = OFF; PRAGMA secure_delete = ON"))?;
        // Only a copy in memory has no file name.
        let is_file = self.db.path() != Some("");
        let was_old = self.write(|db| {
            // Read again under the lock: another process may have migrated meanwhile.
            let version = schema_version(db)?;
            match version {
                Some(0) => db.execute_batch(include_str!("schema.sql"))?,
                Some(1) => {
                    if is_file {
                        self.require_safe_to_migrate().map_err(refuse)?;
                    }
                    migration::from_version_1(db)?;
                }
                _ => return Ok(false),
            }
            db.pragma_update(None, "application_id", APPLICATION_ID)?;
            db.pragma_update(None, "user_version", VERSION).map(|()| version == Some(1))
        })?;
        if was_old && is_file {
            // Secrets in rows that version 1 moved or deleted may linger in free space.
            // The store is whole even if there is no room to rewrite it.
            let _ = self.db.execute_batch("VACUUM");
        }
        Ok(())
    }

    /// A store that cannot be migrated in place can still be read.
    fn migrate_in_memory(path: &Path, cause: Error) -> Result<Self> {
        let copy = Connection::open_in_memory().and_then(|mut db| {
            db.restore(MAIN_DB, Path::new(".").join(path), None::<fn(_)>).map(|()| db)
        });
        let db = copy.map_err(|error| explain(path, &error))?;
        let store = Self { db, path: path.to_owned(), unwritable: None };
        store.migrate().map(|()| Self { unwritable: Some(cause), ..store })
    }

    /// A migration could worsen damage, and would break a run that an older coldserve is still writing.
    fn require_safe_to_migrate(&self) -> Result<()> {
        self.read(|db| {
            let found: String = db.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
            let code = ffi::Error::new(ffi::SQLITE_CORRUPT);
            let damage = rusqlite::Error::SqliteFailure(code, Some(found.replace('\n', " ")));
            if found == "ok" { Ok(()) } else { Err(damage) }
        })?;
        let query = "SELECT id FROM runs WHERE finished IS NULL";
        let unfinished: Vec<RunId> =
            self.read(|db| db.prepare(query)?.query_map([], |row| row.get(0))?.collect())?;
        for run in unfinished {
            if self.is_claimed(run)? {
                return Err(Error::environment(format!(
                    "an older coldserve is working on run {run} of {}; wait for it, or name another store with --store",
                    self.path.display()
                )));
            }
        }
        Ok(())
    }

    fn require_writable(&self) -> Result<()> {
        self.unwritable.clone().map_or(Ok(()), Err)
    }

    fn read<T>(&self, query: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        query(&self.db).map_err(|error| explain(&self.path, &error))
    }

    /// All of `change`, or none of it.
    fn write<T>(&self, change: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        self.require_writable()?;
        self.read(|db| {
            let transaction = Transaction::new_unchecked(db, TransactionBehavior::Immediate)?;
            let result = change(&transaction)?;
            transaction.commit().map(|()| result)
        })
    }
}

/// 0 for an empty database; `None` for one that is not a store.
fn schema_version(db: &Connection) -> rusqlite::Result<Option<usize>> {
    let query = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                 FROM pragma_application_id, pragma_user_version";
    db.query_row(query, [], |row| {
        Ok(match (row.get(0)?, row.get::<_, i64>(2)?) {
            (APPLICATION_ID, _) => Some(row.get(1)?),
            (0, 0) => Some(0),
            _ => None,
        })
    })
}

/// Carries an error of ours out of a transaction, which is then rolled back.
fn refuse(refusal: Error) -> rusqlite::Error {
    rusqlite::Error::ToSqlConversionFailure(refusal.into())
}

fn explain(path: &Path, error: &rusqlite::Error) -> Error {
    if let rusqlite::Error::ToSqlConversionFailure(cause) = error
        && let Some(refusal) = cause.downcast_ref::<Error>()
    {
        return refusal.clone();
    }
    let path = path.display();
    match error.sqlite_error_code() {
        None | Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt | ErrorCode::Unknown) => {
            Error::input(format!(
                "{path} is damaged or is not a store ({error}); restore it, or name another with --store"
            ))
        }
        Some(_) => Error::environment(format!(
            "cannot use the store {path}: {error}; check its folder, permissions and free space"
        )),
    }
}

fn to_json(value: &impl Serialize) -> rusqlite::Result<String> {
    serde_json::to_string(value)
        .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))
}

fn from_json<T: DeserializeOwned>(row: &Row, column: usize) -> rusqlite::Result<T> {
    decode(row, column, |text| serde_json::from_str(text))
}

fn decode<T, E: std::error::Error + Send + Sync + 'static>(
    row: &Row,
    column: usize,
    parse: impl FnOnce(&str) -> Result<T, E>,
) -> rusqlite::Result<T> {
    parse(row.get_ref(column)?.as_str()?).map_err(|error| {
        rusqlite::Error::FromSqlConversionFailure(column, Type::Text, error.into())
    })
}
