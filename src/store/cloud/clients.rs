//! From connection keys to the clients of Google Cloud Storage and Azure Blob Storage.

use std::path::PathBuf;
use std::sync::Arc;

use object_store::azure::{AzureConfigKey, MicrosoftAzure, MicrosoftAzureBuilder};
use object_store::gcp::{
    GcpCredential, GcpCredentialProvider, GoogleCloudStorage, GoogleCloudStorageBuilder, GoogleConfigKey,
};
use object_store::{ClientOptions, RetryConfig, StaticCredentialProvider};

use super::CloudStore;
use super::federation::{ExternalAccount, Federation, is_federation_file};
use super::http::Connector;
use crate::connect::kept::Kept;
use crate::connect::{Route, reveal};
use crate::store::location::{Bucket, Service};
use crate::store::{Connection, Result, StoreError};

pub async fn open_gcs(bucket: &Bucket, connection: &Connection) -> Result<CloudStore<GoogleCloudStorage>> {
    let named = GoogleCloudStorageBuilder::from_env().get_config_value(&GoogleConfigKey::ServiceAccount);
    let files = Vec::from_iter(named.map(PathBuf::from).or_else(default_credentials_file));
    let client = Kept::get(bucket.login(connection, &files), async { gcs_client(bucket, connection) }).await?;
    Ok(CloudStore::new(client, bucket, connection))
}

/// The credentials of Cloud Storage, for another of Google's services.
pub fn google_credentials(connection: &Connection) -> Result<GcpCredentialProvider> {
    let any = Bucket { service: Service::Gcs, name: "credentials".into(), folder: String::new() };
    Ok(gcs_client(&any, connection)?.credentials().clone())
}

fn gcs_client(bucket: &Bucket, connection: &Connection) -> Result<GoogleCloudStorage> {
    let federated = |file: &str| {
        let federation = Federation::new(ExternalAccount::parse(file)?, connection)?;
        Result::Ok(Arc::new(federation))
    };
    let mut builder = match reveal(&connection.service_account)? {
        _ if connection.anonymous => {
            let nothing = StaticCredentialProvider::new(GcpCredential { bearer: String::new() });
            GoogleCloudStorageBuilder::new().with_credentials(Arc::new(nothing)).with_skip_signature(true)
        }
        // The library's own complaint would quote the text.
        Some(key) if !serde_json::from_str::<serde_json::Value>(&key).is_ok_and(|json| json.is_object()) => {
            let fix = "give a key's JSON text, or `{ file = \"key.json\" }`";
            return Err(StoreError::refused("`service_account` is not a JSON key").advise(fix));
        }
        Some(file) if is_federation_file(&file) => GoogleCloudStorageBuilder::new().with_credentials(federated(&file)?),
        Some(key) => GoogleCloudStorageBuilder::new().with_service_account_key(key),
        None => match default_credentials().filter(|file| is_federation_file(file)) {
            Some(file) => GoogleCloudStorageBuilder::from_env().with_credentials(federated(&file)?),
            None => GoogleCloudStorageBuilder::from_env(),
        },
    };
    if let Some(endpoint) = connection.checked_endpoint()? {
        builder = builder.with_base_url(endpoint);
    }
    builder
        .with_bucket_name(&bucket.name)
        .with_client_options(options(connection)?)
        .with_http_connector(Connector)
        .with_retry(no_retries())
        .build()
        .map_err(|error| unusable(bucket, &error))
}

/// The library itself reports a file that cannot be read.
fn default_credentials() -> Option<String> {
    std::fs::read_to_string(default_credentials_file()?).ok()
}

/// The file of the application default credentials, if the library would use them.
fn default_credentials_file() -> Option<PathBuf> {
    use GoogleConfigKey::{ApplicationCredentials, BearerToken, ServiceAccount, ServiceAccountKey};
    let environment = GoogleCloudStorageBuilder::from_env();
    if [BearerToken, ServiceAccount, ServiceAccountKey].iter().any(|key| environment.get_config_value(key).is_some()) {
        return None;
    }
    let usual =
        || Some(PathBuf::from(std::env::var_os("HOME")?).join(".config/gcloud/application_default_credentials.json"));
    environment.get_config_value(&ApplicationCredentials).map(PathBuf::from).or_else(usual)
}

/// The local file that holds the token of this connection's federated login to Google, if it has one.
pub fn subject_token_file(connection: &Connection) -> Option<PathBuf> {
    let file = reveal(&connection.service_account).ok()?.or_else(default_credentials)?;
    ExternalAccount::parse(&file).ok()?.token_file()
}

pub async fn open_azure(bucket: &Bucket, connection: &Connection) -> Result<CloudStore<MicrosoftAzure>> {
    let Some(account) = &connection.user else {
        return Err(StoreError::refused(format!("{}: set `user` to the storage account's name", bucket.url(""))));
    };
    let client = Kept::get(bucket.login(connection, &[]), async { azure_client(account, bucket, connection) }).await?;
    let azure_account = Some((account.clone(), client.credentials().clone()));
    Ok(CloudStore { azure_account, ..CloudStore::new(client, bucket, connection) })
}

fn azure_client(account: &str, bucket: &Bucket, connection: &Connection) -> Result<MicrosoftAzure> {
    let mut builder = match reveal(&connection.password)? {
        _ if connection.anonymous => MicrosoftAzureBuilder::new().with_skip_signature(true),
        // An account key is Base64, which has no `&`.
        Some(token) if token.contains('&') => MicrosoftAzureBuilder::new().with_config(AzureConfigKey::SasKey, token),
        Some(key) => MicrosoftAzureBuilder::new().with_access_key(key),
        None => MicrosoftAzureBuilder::from_env(),
    };
    if let Some(endpoint) = connection.checked_endpoint()? {
        builder = builder.with_endpoint(endpoint.to_owned());
    }
    builder
        .with_account(account)
        .with_container_name(&bucket.name)
        .with_client_options(options(connection)?)
        .with_http_connector(Connector)
        .with_retry(no_retries())
        .build()
        .map_err(|error| unusable(bucket, &error))
}

fn unusable(bucket: &Bucket, error: &object_store::Error) -> StoreError {
    StoreError::refused(format!("{}: {error}", bucket.url(""))).advise("check the credentials")
}

/// The library's timeout covers a whole download. Ours is on each wait.
fn options(connection: &Connection) -> Result<ClientOptions> {
    let plain_http = connection.endpoint.as_ref().is_some_and(|endpoint| endpoint.starts_with("http://"));
    let options = ClientOptions::new()
        .with_timeout_disabled()
        .with_connect_timeout(connection.timeout())
        .with_allow_http(plain_http);
    Ok(Route::of(connection).http_proxy()?.into_iter().fold(options, ClientOptions::with_proxy_url))
}

fn no_retries() -> RetryConfig {
    RetryConfig { max_retries: 0, ..RetryConfig::default() }
}
