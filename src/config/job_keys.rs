//! The keys at the top of a job file, and those of `[sink]`. Every other table is declared beside its reader.

use super::alerts::AlertKeys;
use super::checks::CheckKeys;
use super::columns::ColumnKeys;
use super::endpoint::ConnectionKeys;
use super::expect::ExpectKeys;
use super::keys::{Named, table};
use super::on_load::OnLoadKeys;
use super::read::ReadKeys;
use super::shapes::{self, Either};
use super::source::SourceKeys;
use super::tables::TableKeys;
use super::transform::TransformKeys;
use crate::sink::{Format, Mode};

table! {
    /// One TOML file for each job. [Jobs](jobs.md) explains parameters and dates.
    JobKeys "A job file" {
        /// A [template](jobs.md#templates) whose keys the job takes where it has none of its own.
        EXTENDS: shapes::Path = Optional,
        /// Names the job in logs and in the spool. A new name starts new version numbers.
        NAME: String = Otherwise("The file's stem"),
        /// When `serve` polls the source.
        SCHEDULE: Either<shapes::Duration, shapes::Cron> = Default("'1m'"),
        /// A zone such as `"Europe/Berlin"`, for cron, dates, `start` and `--at`.
        TIMEZONE: String = Default("'UTC'"),
        /// The values of `${name}`. `--param name=value` overrides them.
        PARAMS: Named<shapes::Scalar> = Optional,
        /// Where the files are.
        SOURCE: SourceKeys = Required,
        /// How the files are read.
        READ: ReadKeys = Optional,
        /// For each column by name, its type or a table of its keys.
        COLUMNS: Named<Either<shapes::ColumnType, ColumnKeys>> = Optional,
        /// What is done to the rows.
        TRANSFORM: TransformKeys = Optional,
        /// Tables in databases, by the names that `lookup` knows them by.
        TABLES: Named<TableKeys> = Optional,
        /// For each column by name, what its values must be after the recipe.
        CHECKS: Named<CheckKeys> = Optional,
        /// Where the rows go. Write `[[sink]]` for each of [several sinks](sinks.md#several-sinks).
        SINK: Either<Vec<SinkKeys>, SinkKeys> = Required,
        /// What must have come, and by when.
        EXPECT: ExpectKeys = Optional,
        /// What is started after a load.
        ON_LOAD: OnLoadKeys = Optional,
        /// Who is told when something is wrong.
        ALERTS: AlertKeys = Optional,
    }
}

table! {
    /// [Sinks](sinks.md) describes what a sink holds.
    SinkKeys "`[sink]`" + ConnectionKeys {
        /// A folder, or a [database](databases.md): `postgres://`, `mysql://` or `sqlite:`. With a date in a folder's
        /// URL, each file goes to the folder of its own date.
        URL: shapes::Url = Required,
        /// Tells [several sinks](sinks.md#several-sinks) apart.
        NAME: String = Otherwise("The kind of database, or the format"),
        /// The table in a database, spelled exactly. On PostgreSQL it may be `schema.table`.
        TABLE: String = Optional,
        /// Takes connection keys from `[connections.NAME]` in `ingestd.toml`. Keys beside it come first.
        CONNECTION: String = Optional,
        /// Of the output files. A sink keeps the format and mode of its first load.
        FORMAT: Format = Default("'parquet'"),
        /// For `csv`: adds a byte order mark, and [keeps text from being a formula](sinks.md#csv-for-spreadsheets).
        FOR_SPREADSHEETS: bool = Default("false"),
        /// `append`: each delivery once. `snapshot`: the union of the files that match now, in a sink of its own and
        /// without `after`. `merge`: [one row for each key](keys.md), in a table or Delta. `history`: the same, with every
        /// earlier version of the row.
        MODE: Mode = Default("'append'"),
        /// For `merge` and `history`: the columns that tell rows apart.
        KEY: shapes::Strings = Optional,
        /// For `merge` and `history`: the column whose highest value wins among the rows of a key.
        ORDER_BY: String = Otherwise("The last row wins"),
        /// For `merge` and `history`: an [expression](expressions.md) such as `"op == 'D'"`. A row where it is true deletes its key.
        DELETE_WHEN: String = Optional,
        /// For `merge` and `history`: each file is [the whole table](keys.md#full-dumps), so the keys that it lacks are
        /// deleted.
        FULL_DUMPS: bool = Default("false"),
        /// Columns whose values name Hive-style folders, such as `region=emea/`. See [Partitions](sinks.md#partitions).
        PARTITION_BY: shapes::Strings = Optional,
        /// A snapshot, a full dump or a replacement is [held](guarantees.md#files-that-shrink) if it loses more than this share and more
        /// than 20 rows, or all its rows. `"100%"` allows any loss.
        MAX_SHRINK: shapes::Percent = Default("'50%'"),
        /// Reports [output files that are missing](guarantees.md#missing-output). Turn it off where other programs move,
        /// compact or expire them.
        CHECK_OUTPUT: bool = Default("true"),
        /// Adds `_source_file`, the file's URL, and `_loaded_at`.
        LINEAGE: bool = Default("false"),
        /// Another folder for bad rows, reached with the sink's connection keys but not with a database's login.
        REJECTS: shapes::Url = Otherwise("`_rejects/` in a folder sink, and `rejects/` in the spool for a table or a job that [hides values](recipes.md#hiding-values)"),
        /// How long after their load rejects are deleted. They may be the only copy of those rows.
        KEEP_REJECTS: shapes::Duration = Otherwise("For ever"),
    }
}
