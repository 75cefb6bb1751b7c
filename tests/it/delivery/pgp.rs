//! Files as GnuPG encrypts and signs them.

use std::process::Command;

use tempfile::TempDir;

use super::rig::{Rig, csv, numbered};

struct GnuPg(TempDir);

impl GnuPg {
    /// With these ids in `a.csv`.
    fn new(ids: &[String]) -> Self {
        let gpg = Self(TempDir::new().unwrap());
        gpg.write("gpg-agent.conf", "s2k-count 65536\ndisable-scdaemon\n");
        gpg.write("a.csv", csv(ids));
        gpg
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.0.path().join(name), content).unwrap();
    }

    /// Of the primary key.
    fn fingerprint(&self, user: &str) -> String {
        let listing = String::from_utf8(self.run(&format!("--with-colons --list-keys {user}"))).unwrap();
        listing.lines().find_map(|line| line.strip_prefix("fpr")).unwrap().replace(':', "")
    }

    fn public_key(&self, users: &str) -> Vec<u8> {
        self.run(&format!("--armor --export {users}"))
    }

    /// What these options make of `a.csv`.
    fn message(&self, options: &str) -> Vec<u8> {
        self.run(&format!("--output - {options} a.csv"))
    }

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
    let ids = numbered("a", 5000);
    let gpg = GnuPg::new(&ids);
    gpg.run("--quick-gen-key rsa@example.com rsa2048 sign,encr");
    gpg.run("--quick-gen-key ecc@example.com future-default");
    gpg.run("--quick-gen-key other@example.com future-default");
    let key = gpg.run("--armor --export-secret-keys rsa@example.com ecc@example.com");
    let encrypt = |options: &str| gpg.message(options);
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
    gpg.write("a.csv", csv(&vec!["x".repeat(1000); 9000]));
    let mut large = encrypt("-e -r ecc@example.com -z 0");
    *large.last_mut().unwrap() ^= 1;
    deliver("a.csv.gpg", large, keys).loads(1, &[]).says("tampered");

    let rig = deliver("a.csv.gpg", whole, keys);
    rig.write("passphrase", "mistyped");
    assert!(!rig.loads(1, &[]).says("passphrase").stderr.contains("mistyped"));
    rig.write("passphrase", "sesame").run().exits(0);
    assert!(rig.sink.ids() == ids);
}

/// A job that needs a signature by `signer`, with this file in its source.
fn signed_delivery(bytes: &[u8], signer: &[u8], more_keys: &str) -> Rig {
    let rig = Rig::local(&format!("[read.decrypt]\nsigned_by = {{ file = 'signer.asc' }}\n{more_keys}"));
    rig.write("signer.asc", signer);
    rig.source.write("a.csv.gpg", bytes.to_vec());
    rig
}

#[test]
#[ignore = "needs GnuPG"]
fn only_files_that_the_sender_has_signed_load() {
    let ids = numbered("a", 500);
    let gpg = GnuPg::new(&ids);
    gpg.run("--quick-gen-key bank@example.com ed25519 cert");
    gpg.run(&format!("--quick-add-key {} ed25519 sign", gpg.fingerprint("bank@example.com")));
    gpg.run("--quick-gen-key rsa@example.com rsa2048 sign");
    gpg.run("--quick-gen-key us@example.com future-default");
    let signers = [gpg.public_key("bank@example.com"), gpg.public_key("rsa@example.com")].concat();
    let secret = String::from_utf8(gpg.run("--armor --export-secret-keys us@example.com")).unwrap();
    let keys = &format!("passphrase = 'sesame'\nkey = '''{secret}'''");
    let signed = gpg.message("-s -u bank@example.com -z 0");
    gpg.write("signed", &signed);
    for (bytes, keys) in [
        (signed.clone(), ""),
        (gpg.message("-s -u bank@example.com"), ""),
        (gpg.message("-s -u rsa@example.com --armor --textmode"), ""),
        (gpg.message("-s -u us@example.com -u bank@example.com"), ""),
        (gpg.message("-s -u bank@example.com -e -r us@example.com"), keys),
        (gpg.run("--output - -e -r us@example.com signed"), keys),
    ] {
        let rig = signed_delivery(&bytes, &signers, keys);
        let run = rig.run();
        assert!(rig.sink.ids() == ids, "{}", run.stderr);
    }

    let changed = |mut bytes: Vec<u8>| {
        let at = bytes.windows(4).rposition(|bytes| bytes == b",1\na").unwrap();
        bytes[at + 1] = b'2';
        bytes
    };
    let by_us = gpg.message("-s -u us@example.com");
    for (bytes, words) in [
        (csv(&ids).into_bytes(), "it is not signed"),
        (gpg.message("--store"), "it is not signed"),
        (gpg.message("-e -r us@example.com"), "it is not signed"),
        (gpg.message("--clearsign -u bank@example.com"), "cleartext signature"),
        (gpg.message("-s -u rsa@example.com --digest-algo MD5"), "MD5"),
        (by_us.clone(), &format!("signed by the key {}", &gpg.fingerprint("us@example.com")[24..])),
        (changed(signed.clone()), "changed since it was signed"),
        (signed[..signed.len() - 20].to_vec(), "PGP message"),
        ([signed.clone(), gpg.message("--store -z 0")].concat(), "PGP message"),
    ] {
        assert_eq!(signed_delivery(&bytes, &signers, keys).loads(1, &[]).says(words).json()["files_held"], 1);
    }

    // A held file loads once its key is trusted.
    let rig = signed_delivery(&by_us, &signers, "");
    rig.loads(1, &[]);
    rig.write("signer.asc", "no key");
    assert_ne!(rig.run().says("no PGP public key").code, Some(0));
    rig.write("signer.asc", gpg.public_key("bank@example.com us@example.com")).run().exits(0);
    assert!(rig.sink.ids() == ids);

    // Not even a preview, which needs only the first rows, shows any of a large file that has been changed.
    gpg.write("a.csv", csv(&vec!["a".repeat(1000); 9000]));
    let rig = signed_delivery(&changed(gpg.message("-s -u bank@example.com -z 0")), &signers, "");
    rig.loads(1, &[]).says("changed since");
    assert!(!rig.ingestd(&["preview", "job.toml"]).says("changed since").stdout.contains("aaaa"));
}

#[test]
#[ignore = "needs GnuPG"]
fn a_key_signs_until_it_expires_and_never_once_revoked() {
    let gpg = GnuPg::new(&numbered("a", 1));
    let on = |day: u32, arguments: &str| format!("--faked-system-time 202001{day:02}T120000! {arguments}");
    gpg.run(&on(1, "--quick-gen-key bank@example.com ed25519 cert 10d"));
    let fingerprint = gpg.fingerprint("bank@example.com");
    gpg.run(&on(1, &format!("--quick-add-key {fingerprint} ed25519 sign never")));
    let (short_lived, in_time) = (gpg.public_key("bank@example.com"), gpg.message(&on(2, "-s")));
    gpg.run(&on(3, &format!("--quick-set-expire {fingerprint} never")));
    let (extended, later) = (gpg.public_key("bank@example.com"), gpg.message(&on(20, "-s")));
    signed_delivery(&in_time, &short_lived, "").loads(0, &["ar0"]);
    signed_delivery(&later, &short_lived, "").loads(1, &[]).says("had expired by then");
    signed_delivery(&later, &extended, "").loads(0, &["ar0"]);
    signed_delivery(&gpg.message(&on(20, "-s --default-sig-expire 1d")), &extended, "")
        .loads(1, &[])
        .says("has since expired");

    gpg.write("answers", "key 1\nrevkey\ny\n0\n\ny\nsave\n");
    gpg.run(&format!("--command-file answers --edit-key {fingerprint}"));
    signed_delivery(&in_time, &gpg.public_key("bank@example.com"), "").loads(1, &[]).says("revoked");

    gpg.run("--quick-gen-key lost@example.com ed25519 sign");
    let (trusted, signed) = (gpg.public_key("lost@example.com"), gpg.message("-s -u lost@example.com"));
    let revocation = gpg.0.path().join(format!("openpgp-revocs.d/{}.rev", gpg.fingerprint("lost@example.com")));
    gpg.write("revocation", std::fs::read_to_string(revocation).unwrap().replace(":-----BEGIN", "-----BEGIN"));
    gpg.run("--import revocation");
    signed_delivery(&signed, &[gpg.public_key("lost@example.com"), trusted].concat(), "").loads(1, &[]).says("revoked");
}
