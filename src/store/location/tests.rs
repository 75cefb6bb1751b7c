use super::*;

fn parse(url: &str) -> Result<Location, String> {
    Location::parse(url, Path::new("/etc/jobs"))
}

#[test]
fn urls_display_in_a_canonical_form_that_parses_back() {
    for (url, canonical) in [
        ("in/", "/etc/jobs/in"),
        ("../a/./b//c", "/etc/a/b/c"),
        ("/srv/a://b", "/srv/a:/b"),
        ("file:///srv/a%20b/", "/srv/a b"),
        ("FTP://feeds@Example.COM:21/out//box/", "ftp://example.com/out/box"),
        ("ftp://a@b.example@host:2121", "ftp://host:2121"),
        ("ftp://host//srv/100%/a#b?c", "ftp://host//srv/100%25/a#b?c"),
        ("ftp://host//", "ftp://host/%2F"),
        ("ftps://[::1]:21/a", "ftps://[::1]:21/a"),
        ("sftp://host:22/~/in/", "sftp://host/~/in"),
        ("sftp://host/srv/in", "sftp://host/srv/in"),
        ("s3://lake/a b/#?%20/", "s3://lake/a b/#?%20"),
        ("gs://lake/", "gs://lake"),
        ("az://lake/a", "az://lake/a"),
    ] {
        assert_eq!(parse(url).unwrap().to_string(), canonical);
        assert_eq!(parse(canonical).unwrap().to_string(), canonical);
    }
}

#[test]
fn errors_give_a_fix_and_never_the_password() {
    for (url, fix) in [
        ("ftp://me:hunter2@host/a", "`password"),
        ("sftp://me:hunter2/x@host/a", "`password"),
        ("s3://key:hunter2@lake/a", "`secret_access_key`"),
        ("https://me:hunter2@host", "`endpoint`"),
        ("gcs://lake", "gs://"),
        ("s3:/lake", "s3://"),
        ("file://srv/in", "three slashes"),
        ("ftp://host:port", "65535"),
        ("ftp:///a", "host"),
        ("ftp://host/a%0D%0ADELE%20b", "line break"),
        ("s3://lake/a/../b", "`..`"),
        ("", "local path"),
    ] {
        let error = parse(url).unwrap_err();
        assert!(error.contains(fix) && !error.contains("hunter2"), "{url}: {error}");
    }
}

#[test]
fn identity_follows_the_account_and_the_endpoint() {
    let identity = |url, user: Option<&str>, endpoint: Option<&str>| {
        let connection =
            Connection { user: user.map(Into::into), endpoint: endpoint.map(Into::into), ..Connection::default() };
        parse(url).unwrap().identity(&connection)
    };
    assert_eq!(identity("ftp://a@host:21/in", None, None), "ftp://a@host/in");
    assert_eq!(identity("ftps://host:21/in/", Some("a"), None), "ftp://a@host/in");
    assert_eq!(identity("ftp://host/in", Some("b"), None), "ftp://b@host/in");
    assert_eq!(identity("s3://lake/in", None, Some("https://s3.eu-west-1.amazonaws.com")), "s3://lake/in");
    assert_eq!(identity("s3://lake/in", None, Some("https://me:hunter2@minio:443/")), "s3://minio@lake/in");
    assert_eq!(identity("s3://lake/in", None, Some("http://minio:9000")), "s3://minio:9000@lake/in");
    assert_eq!(identity("az://lake/in", Some("account"), None), "az://account@lake/in");
}
