//! Files as GnuPG encrypts them.

use std::process::Command;

use tempfile::TempDir;

use super::rig::{Rig, csv, numbered};

struct GnuPg(TempDir);

impl GnuPg {
    fn run(&self, arguments: &str) -> Vec<u8> {
        // The usual number of hash rounds takes a debug build many seconds.
        let options =
            "--homedir . --batch --pinentry-mode loopback --passphrase sesame --s2k-count 65536 --trust-model always";
        let mut command = Command::new("gpg");
        let output = command.current_dir(&self.0).args(options.split(' ')).args(arguments.split(' ')).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }
}

impl Drop for GnuPg {
    fn drop(&mut self) {
        drop(Command::new("gpgconf").arg("--homedir").arg(self.0.path()).args(["--kill", "gpg-agent"]).status());
    }
}

#[test]
#[ignore = "needs GnuPG"]
fn encrypted_files_load_or_are_held_with_the_reason() {
    let (gpg, ids) = (GnuPg(TempDir::new().unwrap()), numbered("a", 5000));
    std::fs::write(gpg.0.path().join("gpg-agent.conf"), "s2k-count 65536\ndisable-scdaemon\n").unwrap();
    std::fs::write(gpg.0.path().join("a.csv"), csv(&ids)).unwrap();
    gpg.run("--quick-gen-key rsa@example.com rsa2048 sign,encr");
    gpg.run("--quick-gen-key ecc@example.com future-default");
    gpg.run("--quick-gen-key other@example.com future-default");
    let key = gpg.run("--armor --export-secret-keys rsa@example.com ecc@example.com");
    let encrypt = |options: &str| gpg.run(&format!("--output - {options} a.csv"));
    let deliver = |name: &str, bytes: Vec<u8>, keys: &str| {
        let rig = Rig::local(keys);
        rig.write("key.asc", &key).write("passphrase", "sesame\n");
        rig.source.write(name, bytes);
        rig
    };
    let keys = "[read]\ndecrypt = { key = { file = 'key.asc' }, passphrase = { file = 'passphrase' } }";
    for (name, options) in [
        ("a.csv.gpg", "-e -r rsa@example.com"),
        ("a.csv.asc", "-e -r ecc@example.com --armor"),
        ("a.csv.pgp", "-e -r other@example.com -r ecc@example.com --sign -u other@example.com"),
        ("a.csv", "-e -R ecc@example.com --compress-algo bzip2"),
        ("a.csv.gpg", "-e -r rsa@example.com --sign -u rsa@example.com -z 0"),
        ("a.csv.gpg", "--symmetric"),
    ] {
        let rig = deliver(name, encrypt(options), keys);
        let run = rig.run();
        assert!(rig.sink.ids() == ids, "{options}: {}", run.stderr);
    }

    let whole = encrypt("-e -r ecc@example.com -z 0");
    let (mut tampered, middle) = (whole.clone(), whole.len() / 2);
    tampered[middle] ^= 1;
    for (bytes, keys, words) in [
        (tampered, keys, "tampered"),
        (whole[..middle].to_vec(), keys, "PGP"),
        (encrypt("-e -r other@example.com"), keys, "cannot be decrypted"),
        (whole.clone(), "", "decrypt"),
    ] {
        assert_eq!(deliver("a.csv.gpg", bytes, keys).loads(1, &[]).says(words).json()["files_held"], 1);
    }

    // A large message is checked only at its end, when its rows have been staged.
    std::fs::write(gpg.0.path().join("a.csv"), csv(&vec!["x".repeat(1000); 9000])).unwrap();
    let mut large = encrypt("-e -r ecc@example.com -z 0");
    *large.last_mut().unwrap() ^= 1;
    deliver("a.csv.gpg", large, keys).loads(1, &[]).says("tampered");

    let rig = deliver("a.csv.gpg", whole, keys);
    rig.write("passphrase", "mistyped");
    assert!(!rig.loads(1, &[]).says("passphrase").stderr.contains("mistyped"));
    rig.write("passphrase", "sesame").run().exits(0);
    assert!(rig.sink.ids() == ids);
}
