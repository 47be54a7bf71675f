//! One SQLite file of runs, labels and trials.

mod claim;
mod labels;
mod read;
mod runs;
mod write;

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::types::Type;
use rusqlite::{Connection, ErrorCode, OpenFlags, Row, Transaction, TransactionBehavior};
use serde::Serialize;
use serde::de::DeserializeOwned;
use trial::{Error, Result};

pub use claim::Claim;
pub use labels::Label;
pub use runs::{NewRun, Run, RunId};

/// "cold" in ASCII. It tells a store from another program's database.
const APPLICATION_ID: i64 = 0x636f_6c64;
/// Migration n takes a store from version n to n + 1. Released ones never change.
const MIGRATIONS: [&str; 1] = [include_str!("schema.sql")];
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Store {
    db: Connection,
    path: PathBuf,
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
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE;
        // The prefix keeps SQLite from reading `:memory:` or `file:` as anything but a file name.
        let db = Connection::open_with_flags(Path::new(".").join(path), flags)
            .map_err(|error| explain(path, &error))?;
        let store = Self { db, path: path.to_owned() };
        let version = store.read(|db| {
            db.busy_timeout(BUSY_TIMEOUT)?;
            db.set_prepared_statement_cache_capacity(32);
            db.pragma_update(None, "foreign_keys", true)?;
            schema_version(db)
        })?;
        match version {
            None => Err(Error::input(format!(
                "{} is another program's database; name another file with --store",
                path.display()
            ))),
            Some(version) if version > MIGRATIONS.len() => Err(Error::input(format!(
                "{} has schema version {version}, and this coldserve reads up to {}; upgrade coldserve",
                path.display(),
                MIGRATIONS.len()
            ))),
            Some(version) if version < MIGRATIONS.len() => store.write(migrate).map(|()| store),
            Some(_) => Ok(store),
        }
    }

    fn read<T>(&self, query: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        query(&self.db).map_err(|error| explain(&self.path, &error))
    }

    /// All of `change`, or none of it.
    fn write<T>(&self, change: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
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

fn migrate(db: &Connection) -> rusqlite::Result<()> {
    // Read again under the lock: another process may have migrated meanwhile.
    let version = schema_version(db)?.unwrap_or(0);
    MIGRATIONS.iter().skip(version).try_for_each(|migration| db.execute_batch(migration))?;
    db.pragma_update(None, "application_id", APPLICATION_ID)?;
    db.pragma_update(None, "user_version", MIGRATIONS.len())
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
