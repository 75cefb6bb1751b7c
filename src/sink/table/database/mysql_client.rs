//! Waits for calls to MySQL or MariaDB, and tells which errors are about the rows.

use mysql_async::{Conn, Error};
use tokio::runtime::Handle;

use crate::connect::Deadline;
use crate::connect::database::{DatabaseUrl, mysql};
use crate::sink::{Result, SinkError, unfit};
use crate::store::Connection;

pub fn open(url: &DatabaseUrl, connection: &Connection, runtime: &Handle) -> Result<Conn> {
    Ok(runtime.block_on(mysql::connect(url, connection))?)
}

pub fn wait<T>(
    runtime: &Handle,
    url: &DatabaseUrl,
    deadline: Deadline,
    call: impl Future<Output = mysql_async::Result<T>>,
) -> Result<T> {
    runtime.block_on(deadline.wait(url, call))?.map_err(|error| classify(url, error))
}

pub fn classify(url: &DatabaseUrl, error: Error) -> SinkError {
    let Error::Server(reply) = &error else { return mysql::classify(url, &error).into() };
    match (reply.code, reply.state.get(..2)) {
        (1213, _) => SinkError::StaleStage,
        // The server's own advice is to use the types that we have used.
        (1118, _) => SinkError::Unfit(unfit(
            "they are too wide for InnoDB, which takes about 190 text columns on MySQL and 380 on MariaDB, so choose some \
             in [columns] with [read] other_columns = \"drop\"",
            "",
        )),
        // Too many columns, a cut or wrong value, no default, a check.
        (1117 | 1265 | 1364 | 1366 | 3819, _) | (_, Some("22" | "23" | "45")) => {
            SinkError::Unfit(unfit(reply.message.clone(), ""))
        }
        _ => mysql::classify(url, &error).into(),
    }
}
