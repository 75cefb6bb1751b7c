//! Workload Identity Federation for GCS, against a mock of the token services and of the bucket.

use std::collections::HashMap;

use futures::future;
use serde_json::{Value, json};

use super::assert_fails;
use super::http_mock::{HttpMock, header, reply};
use crate::project::Project;
use crate::servers::Folder;

const AUDIENCE: &str = "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/a/providers/b";
const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";

pub fn file(server: &str, source: Value) -> Value {
    json!({
        "type": "external_account",
        "audience": AUDIENCE,
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": format!("{server}/v1/token"),
        "credential_source": source,
    })
}

fn folder(mock: &HttpMock, file: &Value) -> Folder {
    Folder::at("gs://lake").with("endpoint", mock.endpoint.as_str()).with("service_account", file.to_string())
}

/// Its tokens last for `seconds`, and its bucket is empty.
fn google(seconds: u64) -> HttpMock {
    HttpMock::start(move |request| match request.split([' ', '?']).nth(1).unwrap() {
        "/subject" => reply(200, "", r#"{"id_token": "from-url"}"#),
        "/v1/token" => reply(200, "", &json!({ "access_token": "federated", "expires_in": seconds }).to_string()),
        "/impersonate" => reply(200, "", r#"{"accessToken": "impersonated", "expireTime": "2999-01-01T00:00:00Z"}"#),
        _ if request.starts_with("GET") => reply(200, "", "<ListBucketResult></ListBucketResult>"),
        _ => reply(404, "", ""),
    })
}

fn body(request: &str) -> &str {
    request.split_once("\r\n\r\n").unwrap().1
}

fn form(request: &str) -> Value {
    json!(url::form_urlencoded::parse(body(request).as_bytes()).collect::<HashMap<_, _>>())
}

#[tokio::test]
async fn a_token_in_a_file_is_exchanged_once_and_read_again_when_the_result_expires() {
    let token = tempfile::NamedTempFile::new().unwrap();
    for (seconds, expected) in [(3600, &["a+1"][..]), (0, &["a+1", "a+1", "a+2"])] {
        let mock = google(seconds);
        let store = folder(&mock, &file(&mock.endpoint, json!({ "file": token.path() }))).open().await;
        std::fs::write(&token, "a+1\n").unwrap();
        future::try_join(store.stat("a"), store.stat("b")).await.unwrap();
        std::fs::write(&token, "a+2").unwrap();
        store.stat("c").await.unwrap();
        let (exchanges, heads): (Vec<_>, Vec<_>) =
            mock.take_requests().into_iter().partition(|it| it.starts_with("POST"));
        let exchange = |token| {
            json!({
                "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
                "requested_token_type": "urn:ietf:params:oauth:token-type:access_token",
                "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
                "subject_token": token,
                "audience": AUDIENCE,
                "scope": SCOPE,
            })
        };
        assert_eq!(Vec::from_iter(exchanges.iter().map(|it| form(it))), Vec::from_iter(expected.iter().map(exchange)));
        assert_eq!(Vec::from_iter(heads.iter().map(|it| header(it, "authorization"))), [Some("Bearer federated"); 3]);
    }
}

#[tokio::test]
async fn a_token_from_a_url_can_impersonate_a_service_account() {
    let mock = google(3600);
    let format = json!({ "type": "json", "subject_token_field_name": "id_token" });
    let source =
        json!({ "url": format!("{}/subject", mock.endpoint), "headers": { "Metadata": "True" }, "format": format });
    let mut file = file(&mock.endpoint, source);
    file["service_account_impersonation_url"] = format!("{}/impersonate", mock.endpoint).into();
    file["service_account_impersonation"] = json!({ "token_lifetime_seconds": 600 });
    file["workforce_pool_user_project"] = "7".into();
    folder(&mock, &file).open().await.stat("a").await.unwrap();
    let [subject, exchange, impersonation, head] = &mock.take_requests().try_into().unwrap();
    assert_eq!(header(subject, "metadata"), Some("True"));
    assert_eq!(form(exchange)["subject_token"], "from-url");
    assert_eq!(form(exchange)["options"], r#"{"userProject":"7"}"#);
    assert_eq!(header(impersonation, "authorization"), Some("Bearer federated"));
    assert_eq!(body(impersonation), json!({ "scope": [SCOPE], "lifetime": "600s" }).to_string());
    assert_eq!(header(head, "authorization"), Some("Bearer impersonated"));
}

#[tokio::test]
async fn a_failed_login_is_not_a_missing_object_and_shows_no_secret() {
    for (status, words) in [(400, "invalid_grant: Expired"), (404, "404"), (302, "302"), (503, "503")] {
        let error = r#"{"error": "invalid_grant", "error_description": "Expired", "token": "hunter2"}"#;
        let mock = HttpMock::start(move |_| reply(status, "Location: /elsewhere\r\n", error));
        let file = file(&mock.endpoint, json!({ "url": format!("{}/subject?key=hunter2", mock.endpoint) }));
        let found = folder(&mock, &file).open().await.stat("a").await;
        assert!(!format!("{found:?}").contains("hunter2"));
        match status {
            503 => assert_fails!(found, Unavailable, words),
            _ => assert_fails!(found, LoginRefused, words),
        }
        assert!(mock.take_requests().iter().all(|request| request.starts_with("GET /subject")));
    }
}

#[tokio::test]
async fn a_file_that_cannot_be_used_is_refused_with_the_reason() {
    let mock = google(3600);
    let with = |source| file(&mock.endpoint, source);
    for (file, words) in [
        (with(json!({ "executable": { "command": "/bin/true" } })), "from a program"),
        (with(json!({ "environment_id": "aws1", "url": mock.endpoint })), "from AWS"),
        (with(json!({})), "neither a `file` nor"),
        (with(json!({ "file": "t", "format": { "type": "json" } })), "subject_token_field_name"),
        (file("http://sts.invalid", json!({ "file": "t" })), "`token_url` that is not an https URL"),
    ] {
        assert_fails!(folder(&mock, &file).try_open().await, Refused, words);
    }
    assert_eq!(mock.take_requests(), [""; 0]);
}

#[test]
fn application_default_credentials_may_be_federated() {
    let mock = google(3600);
    let project =
        Project::with_job(&format!("[sink]\nurl = 'out'\n[source]\nurl = 'gs://lake'\nendpoint = '{}'", mock.endpoint));
    let file = file(&mock.endpoint, json!({ "file": project.path("token") })).to_string();
    project.write("token", "t").write("named.json", &file);
    project.write("home/.config/gcloud/application_default_credentials.json", &file);
    // Should the file be passed over, the instance that is asked instead is the mock too.
    let instance = ["GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"]
        .map(|name| (name, &mock.endpoint["http://".len()..]));
    for (variable, path) in [("GOOGLE_APPLICATION_CREDENTIALS", "named.json"), ("HOME", "home")] {
        let mut command = project.command(&["run", "job.toml"]);
        let output = command
            .env_remove("GOOGLE_APPLICATION_CREDENTIALS")
            .envs(instance)
            .env(variable, project.path(path))
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        assert_eq!(header(mock.take_requests().last().unwrap(), "authorization"), Some("Bearer federated"));
    }
}
