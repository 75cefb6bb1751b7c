//! A daemon's logins from one poll to the next, counted by a proxy before a real server.

use super::rig::{Rig, eventually, job};
use super::served::Served;
use crate::proxy::Proxy;
use crate::servers::Folder;
use crate::servers::Server::{Asyncssh, Azurite, Gcs, Local, Mariadb, Minio, Mlsd, Openssh, Postgres, Vsftpd};

fn serve(rig: &Rig, source: &Folder, keys: &str) -> Served {
    rig.write("job.toml", format!("schedule = '200ms'\n{}", job(source, &rig.sink.folder, keys, "")));
    Served::start(rig, ".")
}

/// Each file takes at least one more poll.
fn load(rig: &Rig, id: &str) {
    rig.put(&format!("{id}.csv"), &[id]);
    eventually(|| rig.sink.ids().iter().any(|loaded| loaded == id));
}

#[test]
#[ignore = "needs the test servers"]
fn polls_share_a_login_and_a_dropped_one_fails_none() {
    for server in [Openssh, Asyncssh, Vsftpd, Mlsd, Minio, Gcs, Azurite] {
        let rig = Rig::new(server, Local, "", "");
        rig.put("a.csv", &["a"]);
        let (proxy, source) = Proxy::before(&rig.source.folder.clone().with("connections", 1));
        let daemon = serve(&rig, &source, "");
        ["b", "c", "d"].iter().for_each(|id| load(&rig, id));
        // FTP has a data connection for each listing, and an HTTP client one for each request under way.
        let most = if matches!(server, Openssh | Asyncssh) { 1 } else { 3 };
        assert!(matches!(server, Vsftpd | Mlsd | Gcs) || proxy.connections() <= most, "{server:?}");
        proxy.disconnect();
        load(&rig, "e");
        let log = daemon.stop();
        assert!(!log.contains("working again"), "{server:?}: {log}");
    }
}

#[test]
fn ftp_polls_send_the_password_once() {
    let (mock, source) = crate::stores::ftp_mock::FtpMock::start(Default::default());
    let rig = Rig::local("");
    let daemon = serve(&rig, &source.with("connections", 1), "");
    eventually(|| mock.count("LIST -a") >= 8);
    daemon.stop();
    assert_eq!(mock.count("PASS"), 1);
}

#[test]
#[ignore = "needs the test servers"]
fn a_changed_secret_is_used_at_the_next_poll() {
    for (server, key) in [(Asyncssh, "password"), (Vsftpd, "password"), (Minio, "secret_access_key")] {
        let rig = Rig::new(server, Local, "", "");
        let right = rig.source.folder.key(key).unwrap();
        rig.put("a.csv", &["a"]).write("secret", right);
        let daemon = serve(&rig, &rig.source.folder.clone().without(key), &format!("{key} = {{ file = 'secret' }}"));
        load(&rig, "b");
        rig.write("secret", "wrong");
        daemon.logs("may be wrong or have expired", 1);
        rig.write("secret", right);
        load(&rig, "c");
    }
}

#[test]
#[ignore = "needs the test servers"]
fn a_host_key_that_is_no_longer_known_ends_its_session() {
    let rig = Rig::new(Openssh, Local, "", "");
    let key = std::fs::read_to_string(Openssh.home().join("host_key.pub")).unwrap();
    let port = url::Url::parse(&rig.source.folder.url).unwrap().port().unwrap();
    rig.put("a.csv", &["a"]).write("hosts", format!("[127.0.0.1]:{port} {key}"));
    let source = rig.source.folder.clone().without("host_key").with("known_hosts", rig.path("hosts").to_str().unwrap());
    let daemon = serve(&rig, &source, "");
    load(&rig, "b");
    rig.write("hosts", "");
    daemon.logs("is not in", 1);
}

#[test]
#[ignore = "needs the test servers"]
fn a_table_sink_keeps_its_connection_without_a_lock_and_replaces_a_dead_one() {
    for server in [Postgres, Mariadb] {
        let rig = crate::sinks::table_rig(server, "", "", "");
        let (proxy, sink) = Proxy::before(&rig.sink.folder);
        crate::sinks::aim(&rig, &sink);
        let job = std::fs::read_to_string(rig.path("job.toml")).unwrap();
        rig.put("a.csv", &["a"]).write("job.toml", format!("schedule = '200ms'\n{job}"));
        let daemon = Served::start(&rig, ".");
        daemon.logs("loaded", 1);
        ["b", "c", "d"].iter().for_each(|id| load(&rig, id));
        // On PostgreSQL a second connection watches over each `COPY`.
        assert_eq!(proxy.connections(), if server == Postgres { 2 } else { 1 });
        // This writer would wait for any lock that the daemon had kept.
        let other = job.replace("[source]", "[source]\nid = 'x'\nmatch = 'a.csv'\nduplicates = 'load'");
        let elsewhere = crate::project::Project::with_job(&other);
        assert_eq!(elsewhere.run().exits(0).json()["rows"], 1);
        proxy.disconnect();
        load(&rig, "e");
        let log = daemon.stop();
        assert!(!log.contains("working again"), "{server:?}: {log}");
    }
}
