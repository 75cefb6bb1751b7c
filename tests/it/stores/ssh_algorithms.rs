//! SFTP servers that offer few algorithms.

use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::process::{Command, Stdio};

use ingestd::store::Scope;

use super::{assert_fails, put, text};
use crate::servers::{Folder, Server};

/// OpenSSH with one more option, started for each connection.
fn openssh_with(option: &str) -> Folder {
    let (listener, mut folder) = (TcpListener::bind("127.0.0.1:0").unwrap(), Server::Openssh.folder());
    let mut url = url::Url::parse(&folder.url).unwrap();
    url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
    folder.url = url.into();
    let (config, option) = (Server::Openssh.home().join("sshd_config"), option.to_owned());
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten().map(OwnedFd::from) {
            let mut sshd = Command::new("/usr/sbin/sshd");
            sshd.args(["-i", "-e", "-o", &option, "-f"]).arg(&config).stderr(Stdio::null());
            sshd.stdin(socket.try_clone().unwrap()).stdout(socket).status().unwrap();
        }
    });
    folder.with("connections", 1)
}

#[tokio::test]
#[ignore = "needs the test servers"]
async fn one_sound_algorithm_is_enough() {
    let options = [
        "KexAlgorithms=ecdh-sha2-nistp256",
        "KexAlgorithms=ecdh-sha2-nistp384",
        "KexAlgorithms=ecdh-sha2-nistp521",
        "KexAlgorithms=diffie-hellman-group16-sha512",
        "KexAlgorithms=diffie-hellman-group18-sha512",
        "Ciphers=aes128-gcm@openssh.com",
    ];
    for folder in options.map(openssh_with).into_iter().chain([Server::Group2048.folder()]) {
        let store = &*folder.open().await;
        put(store, "a", "rows").await;
        assert_eq!(text(store, "a").await.unwrap(), "rows");
    }
}

#[tokio::test]
#[ignore = "needs the test servers"]
async fn weak_algorithms_are_refused_with_both_lists() {
    for (option, theirs, ours) in [
        ("KexAlgorithms", "diffie-hellman-group14-sha1", "ecdh-sha2-nistp256"),
        ("Ciphers", "aes256-cbc", "aes256-ctr"),
    ] {
        let listed = openssh_with(&format!("{option}={theirs}")).open().await.list(&Scope::default()).await;
        assert_fails!(listed, Refused, &format!("offers only {theirs}; ask the server's owner"), ours);
    }
    let listed = Server::Group1024.folder().open().await.list(&Scope::default()).await;
    assert_fails!(listed, Refused, "No DH group", "2048 bits");
}
