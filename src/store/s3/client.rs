//! From connection keys to an S3 client.

use std::path::PathBuf;

use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::{ProfileFileCredentialsProvider, ProfileFileRegionProvider};
use aws_config::provider_config::ProviderConfig;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_sdk_s3::Client;
use aws_sdk_s3::config::interceptors::BeforeTransmitInterceptorContextMut;
use aws_sdk_s3::config::{
    ConfigBag, Credentials, Intercept, Region, RequestChecksumCalculation, ResponseChecksumValidation,
    RuntimeComponents, SharedHttpClient, StalledStreamProtectionConfig,
};
use aws_sdk_s3::error::BoxError;
use aws_smithy_http_client::Connector;
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::Provider;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;

use crate::connect::{Route, reveal};
use crate::store::{Addressing, Connection, Result, StoreError};

/// The files that a client may take its keys and region from. It reads them only once.
pub fn profile_files() -> [PathBuf; 2] {
    [("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials"), ("AWS_CONFIG_FILE", ".aws/config")].map(|(name, usual)| {
        let path = std::env::var_os(name).map_or_else(|| PathBuf::from("~").join(usual), PathBuf::from);
        path.strip_prefix("~").map_or_else(|_| path.clone(), |below| dirs::home_dir().unwrap_or_default().join(below))
    })
}

pub async fn build(connection: &Connection) -> Result<Client> {
    let keys = match (reveal(&connection.access_key_id)?, reveal(&connection.secret_access_key)?) {
        (Some(id), Some(secret)) => Some(Credentials::new(id, secret, None, None, "job")),
        (None, None) => None,
        _ => return Err(StoreError::refused("set both `access_key_id` and `secret_access_key`, or neither")),
    };
    let region = region(connection).await;
    let mut loader = aws_config::from_env().region(region.clone());
    if let Some(profile) = &connection.profile {
        loader = loader.profile_name(profile);
    }
    loader = match (keys, &connection.profile) {
        _ if connection.anonymous => loader.no_credentials(),
        (Some(keys), _) => loader.credentials_provider(keys),
        // In the default chain, keys in the environment would win over the profile that the job names.
        (None, Some(profile)) => loader.credentials_provider(
            ProfileFileCredentialsProvider::builder()
                .configure(&ProviderConfig::without_region().with_region(Some(region)))
                .profile_name(profile)
                .build(),
        ),
        (None, None) => loader,
    };

    // Retries and deadlines are ours, and many S3-compatible servers reject the optional checksums.
    let mut config = aws_sdk_s3::config::Builder::from(&loader.load().await)
        .retry_config(RetryConfig::disabled())
        .timeout_config(TimeoutConfig::disabled())
        .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
        .request_checksum_calculation(RequestChecksumCalculation::WhenRequired)
        .response_checksum_validation(ResponseChecksumValidation::WhenRequired);
    if let Some(endpoint) = connection.checked_endpoint()? {
        config = config.endpoint_url(endpoint);
    }
    if let Some(proxy) = Route::of(connection).http_proxy()? {
        config = config.http_client(through(&proxy)?);
    }
    if connection.requester_pays {
        config = config.interceptor(RequesterPays);
    }
    let is_path_style = connection.addressing.map_or(connection.endpoint.is_some(), |style| style == Addressing::Path);
    Ok(Client::from_conf(config.force_path_style(is_path_style).build()))
}

fn through(proxy: &url::Url) -> Result<SharedHttpClient> {
    let unusable = |_| StoreError::refused("S3 cannot use this `proxy`");
    let decoded = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    let mut config = ProxyConfig::all(proxy.origin().ascii_serialization()).map_err(unusable)?;
    if !proxy.username().is_empty() {
        config = config.with_basic_auth(decoded(proxy.username()), decoded(proxy.password().unwrap_or_default()));
    }
    Ok(aws_smithy_http_client::Builder::new().build_with_connector_fn(move |_, _| {
        Connector::builder().proxy_config(config.clone()).tls_provider(Provider::Rustls(CryptoMode::AwsLc)).build()
    }))
}

/// Every request to such a bucket must accept the charges, under its signature.
#[derive(Debug)]
struct RequesterPays;

impl Intercept for RequesterPays {
    fn name(&self) -> &'static str {
        "RequesterPays"
    }

    fn modify_before_signing(
        &self,
        context: &mut BeforeTransmitInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> std::result::Result<(), BoxError> {
        context.request_mut().headers_mut().insert("x-amz-request-payer", "requester");
        Ok(())
    }
}

/// The instance metadata service is asked only by a job that leaves everything to the machine it runs on.
async fn region(connection: &Connection) -> Region {
    let mut profile = ProfileFileRegionProvider::builder();
    if let Some(name) = &connection.profile {
        profile = profile.profile_name(name);
    }
    let named = RegionProviderChain::first_try(connection.region.clone().map(Region::new));
    let ambient = !connection.anonymous
        && connection.access_key_id.is_none()
        && connection.profile.is_none()
        && connection.endpoint.is_none();
    let chain = match ambient {
        true => named.or_default_provider(),
        false => {
            named.or_else(aws_config::environment::EnvironmentVariableRegionProvider::new()).or_else(profile.build())
        }
    };
    chain.region().await.unwrap_or(Region::from_static("us-east-1"))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use aws_sdk_s3::presigning::PresigningConfig;

    use super::*;
    use crate::store::Secret;

    /// A presigned request shows its address without being sent.
    #[tokio::test]
    async fn the_bucket_goes_where_addressing_says() {
        for (endpoint, addressing, expected) in [
            (Some("http://localhost:9"), None, "http://localhost:9/lake/a?"),
            (Some("http://localhost:9"), Some(Addressing::Virtual), "http://lake.localhost:9/a?"),
            (None, None, "https://lake.s3.eu-west-1.amazonaws.com/a?"),
            (None, Some(Addressing::Path), "https://s3.eu-west-1.amazonaws.com/lake/a?"),
        ] {
            let connection = Connection {
                endpoint: endpoint.map(Into::into),
                addressing,
                region: Some("eu-west-1".into()),
                access_key_id: Some(Secret::Literal("id".into())),
                secret_access_key: Some(Secret::Literal("secret".into())),
                ..Connection::default()
            };
            let request = build(&connection).await.unwrap().get_object().bucket("lake").key("a");
            let request =
                request.presigned(PresigningConfig::expires_in(Duration::from_secs(1)).unwrap()).await.unwrap();
            assert!(request.uri().starts_with(expected), "{}", request.uri());
        }
    }
}
