//! Reads from BigQuery: a table's stored rows, which is free, or a query's result, which is billed by the bytes scanned.

mod api;
mod values;

use std::time::Instant;

use indicatif::HumanBytes;
use serde_json::{Value, json};

use super::result::{Failure, Result, Target, Writer, misfit};
use crate::connect::{Connection, Deadline};
use crate::store::StoreError;
use crate::store::request::{Bound, Statement};
use api::Api;
use values::number;

/// A page of JSON takes some tens of times its size in memory.
const CELLS_PER_PAGE: u64 = 100_000;
const WAIT_MILLIS: u128 = 10_000;

pub(super) struct BigQuery<'a> {
    api: Api,
    project: &'a str,
    dataset: &'a str,
    most_billed_bytes: u64,
    /// For a whole job.
    patience: Deadline,
    /// For one call that waits for it.
    wait_millis: u128,
}

fn failed(error: StoreError) -> Failure {
    match error {
        StoreError::NotFound(message) if message.contains("Not found: Table") => {
            Failure::NoSuchTable(StoreError::refused(message))
        }
        StoreError::NotFound(message) => StoreError::refused(message).into(),
        error => error.into(),
    }
}

fn parameter(value: &Bound) -> Value {
    // BigQuery takes a STRING where it needs a date or a time, as it would a literal.
    let kind = if value.integer().is_some() {
        "INT64"
    } else if value.has_fraction() {
        "NUMERIC"
    } else {
        "STRING"
    };
    json!({ "parameterType": { "type": kind }, "parameterValue": { "value": value.text } })
}

impl<'a> BigQuery<'a> {
    pub fn new(
        project: &'a str,
        dataset: &'a str,
        connection: &Connection,
        most_billed_bytes: u64,
        patience: Deadline,
    ) -> Result<Self> {
        let api = Api::new(project, format!("bigquery://{project}/{dataset}"), connection)?;
        let wait_millis = WAIT_MILLIS.min(connection.timeout().as_millis() / 2);
        Ok(Self { api, project, dataset, most_billed_bytes, patience, wait_millis })
    }

    pub async fn read(&self, statement: &Statement, target: Target) -> Result<Writer> {
        let Statement::Table { name, .. } = statement else { return self.query(statement, target).await };
        let path = ["datasets", self.dataset, "tables", name, "data"];
        let table = self.api.call(&path[..4], &[], None).await.map_err(failed)?;
        if !matches!(table["type"].as_str(), Some("TABLE" | "SNAPSHOT" | "CLONE") | None) {
            let cause =
                format!("{}: {name} is a view or lies outside BigQuery, so reading it is billed", self.api.name);
            return Err(StoreError::refused(cause).advise("select from it with a [source] query").into());
        }
        let writer = self.read_pages(&path, Vec::new(), &table["schema"], target).await?;
        // Nothing promises that the pages of a table are of one version.
        let now = self.api.call(&path[..4], &[], None).await.map_err(failed)?;
        if !writer.is_full() && now["lastModifiedTime"] != table["lastModifiedTime"] {
            let cause = format!("{}: {name} changed while it was being read", self.api.name);
            return Err(StoreError::unavailable(cause)
                .advise("a [source] query reads a busy table as of one moment")
                .into());
        }
        Ok(writer)
    }

    async fn query(&self, statement: &Statement, target: Target) -> Result<Writer> {
        let mut configuration = json!({ "jobTimeoutMs": self.patience.0.as_millis().to_string(), "query": {
            "query": super::sql(statement, '`', |_| "?".into()),
            "useLegacySql": false,
            "defaultDataset": { "projectId": self.project, "datasetId": self.dataset },
            "maximumBytesBilled": self.most_billed_bytes.to_string(),
        }});
        if let Statement::Query { values, timezone, .. } = statement {
            configuration["query"]["connectionProperties"] = json!([{ "key": "time_zone", "value": timezone }]);
            if !values.is_empty() {
                configuration["query"]["parameterMode"] = "POSITIONAL".into();
                configuration["query"]["queryParameters"] = values.iter().map(parameter).collect();
            }
        }
        let (location, schema) = self.dry_run(configuration.clone()).await?;
        if target.most_rows == Some(0) {
            return target.start(&values::columns(&schema["fields"]));
        }
        // With an id of ours, a request that is repeated cannot start a second job.
        let id = format!("ingestd_{}", uuid::Uuid::new_v4().simple());
        let reference = json!({ "projectId": self.project, "jobId": id, "location": location });
        match self
            .api
            .call(&["jobs"], &[], Some(&json!({ "jobReference": reference, "configuration": configuration })))
            .await
        {
            Ok(_) | Err(StoreError::AlreadyExists(_)) => {}
            Err(error) => return Err(failed(error)),
        }
        let (path, query) = (["queries", &id], Vec::from_iter(location.map(|location| ("location", location))));
        let schema = self.wait(&path, query.clone()).await?;
        self.read_pages(&path, query, &schema, target).await
    }

    /// Proves, free of charge, that the query only reads. Gives the place where it would run, and its schema.
    async fn dry_run(&self, mut configuration: Value) -> Result<(Option<String>, Value)> {
        configuration["dryRun"] = true.into();
        let job =
            self.api.call(&["jobs"], &[], Some(&json!({ "configuration": configuration }))).await.map_err(failed)?;
        let (name, statistics) = (&self.api.name, &job["statistics"]["query"]);
        if statistics["statementType"] != "SELECT" {
            return Err(StoreError::refused(format!("{name}: the query is not one SELECT"))
                .advise("a source only reads")
                .into());
        }
        let bytes = number(&statistics["totalBytesProcessed"]).unwrap_or(0).unsigned_abs();
        if bytes > self.most_billed_bytes {
            let (bytes, most) = (HumanBytes(bytes), HumanBytes(self.most_billed_bytes));
            let cause = format!("{name}: the query would scan {bytes}, and may be billed for {most}");
            return Err(StoreError::refused(cause).advise("narrow it, or raise [source] max_billed").into());
        }
        Ok((job["jobReference"]["location"].as_str().map(str::to_owned), statistics["schema"].clone()))
    }

    /// Gives the result's schema once the job is done. A job that has failed makes the call fail.
    async fn wait(&self, path: &[&str], mut query: Vec<(&str, String)>) -> Result<Value> {
        query.extend([("maxResults", "0".into()), ("timeoutMs", self.wait_millis.to_string())]);
        let started = Instant::now();
        while started.elapsed() < self.patience.0 {
            let mut reply = self.api.call(path, &query, None).await.map_err(failed)?;
            if reply["jobComplete"] == true {
                return Ok(reply["schema"].take());
            }
            // The call may come back before its time.
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        }
        Err(StoreError::refused(self.patience.missed(&self.api.name).to_string()).into())
    }

    async fn read_pages(
        &self,
        path: &[&str],
        mut query: Vec<(&str, String)>,
        schema: &Value,
        target: Target,
    ) -> Result<Writer> {
        let columns = values::columns(&schema["fields"]);
        if let Some(index) = (0..columns.len()).find(|index| values::is_too_precise(&schema["fields"][index])) {
            return Err(misfit(&columns[index].0, "it has picoseconds"));
        }
        let rows = (CELLS_PER_PAGE / columns.len().max(1) as u64).clamp(1, target.most_rows.unwrap_or(u64::MAX).max(1));
        query.extend([("maxResults", rows.to_string()), ("formatOptions.useInt64Timestamp", "true".into())]);
        let (mut writer, mut token) = (target.start(&columns)?, None);
        while !writer.is_full() {
            let query = [&query[..], Vec::from_iter(token.map(|token| ("pageToken", token))).as_slice()].concat();
            let page = self.api.call(path, &query, None).await.map_err(failed)?;
            for row in page["rows"].as_array().into_iter().flatten() {
                writer.add_row(|index, column| values::push(&row["f"][index], column))?;
            }
            token = page["pageToken"].as_str().filter(|token| !token.is_empty()).map(str::to_owned);
            // A table's count leaves out the rows that have just been streamed in.
            match number(&page["totalRows"]).unwrap_or(0).unsigned_abs() {
                _ if token.is_some() => {}
                total if total > writer.rows && !writer.is_full() => {
                    let cause = format!("{}: the pages ended after {} of {total} rows", self.api.name, writer.rows);
                    return Err(StoreError::unavailable(cause).into());
                }
                _ => break,
            }
        }
        Ok(writer)
    }
}
