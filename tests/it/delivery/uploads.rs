//! Uploads that are not over yet.

use super::rig::Rig;
use crate::servers::Server::{Azurite, Local, Minio};

#[test]
fn an_upload_that_pauses_in_its_last_line_stays_and_is_healed() {
    let rig = Rig::new(Local, Local, "after = 'delete'", "format = 'csv'");
    rig.put("earlier.csv", &["e"]).loads(0, &["e"]);
    for (text, amount) in [("98", "98"), ("98765", "98765")] {
        rig.source.write("a.csv", format!("id,amount\na,{text}"));
        rig.loads(0, &["e", "a"]).says("its last line may be unfinished");
        rig.loads(0, &["e", "a"]);
        assert_eq!((rig.source.paths().len(), &*rig.sink.column(1)[1]), (1, amount));
    }
    rig.ingestd(&["files", "job.toml", "--json"]).says("until it has not changed for an hour");
    rig.source.write("a.csv", "id,amount\na,98765.50\n");
    rig.loads(0, &["e", "a"]);
    assert_eq!((rig.source.paths().len(), &*rig.sink.column(1)[1]), (0, "98765.5"));
}

#[test]
fn a_sender_that_never_ends_its_last_line_waits_only_the_first_time() {
    let rig = Rig::local("after = 'delete'");
    rig.source.write("a.csv", "id,amount\na,1");
    rig.loads(0, &["a"]);
    assert_eq!(rig.source.paths(), ["a.csv"]);
    rig.edit_ledger("UPDATE deliveries SET loaded_at = loaded_at - 3600000; UPDATE files SET since = since - 3600000");
    rig.loads(0, &["a"]);
    rig.source.write("b.csv", "id,amount\nb,1");
    rig.loads(0, &["a", "b"]);
    assert_eq!(rig.source.paths().len(), 0);
}

#[test]
fn a_file_that_is_known_to_be_whole_does_not_wait() {
    let utf16: Vec<_> = "\u{feff}id,amount\r\na,1\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let packed = zstd::encode_all(&b"id,amount\na,1"[..], 0).unwrap();
    for (keys, name, content) in [
        ("ready = '${file}.done'", "a.csv", &b"id,amount\na,1"[..]),
        ("[read]\ntrailer = 'END'", "a.csv", b"id,amount\na,1\nEND"),
        ("", "a.json", br#"[{"id":"a"}]"#),
        ("", "a.csv", &utf16),
        ("", "a.csv.zst", &packed),
    ] {
        let rig = Rig::local(&format!("after = 'delete'\nmatch = '.*(csv|json|zst)'\n{keys}"));
        rig.source.write(name, content.to_vec());
        rig.source.write("a.csv.done", "");
        rig.loads(0, &["a"]);
        assert!(!rig.source.paths().contains(&name.to_owned()), "{name} {keys}");
    }
}

#[test]
#[ignore = "needs the test servers"]
fn settle_counts_on_every_store_and_azure_has_it_by_default() {
    for (server, keys, state) in [
        (Azurite, "settle = '1h'", "settling"),
        (Minio, "settle = '1h'", "settling"),
        (Azurite, "# settle", "settling"),
        (Minio, "# settle", "due"),
    ] {
        let rig = Rig::new(server, Local, keys, "");
        assert_eq!(rig.put("a.csv", &["a"]).states(), [format!("a.csv: {state}")], "{server:?} {keys}");
    }
}
