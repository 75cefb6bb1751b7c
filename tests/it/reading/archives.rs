//! Archives, their members, and passwords.

use std::io::{Cursor, Write};

use zip::unstable::write::FileOptionsExt;

use super::Expect::{Held, Rows, Warns};
use super::fixtures::{gzip, tar, written_elsewhere, zip};
use super::library::read;
use super::suggestions::check_suggestion;
use super::{check, check_next, job};

const TWO: &str = r#"{"a":1} {"a":2}"#;

#[test]
fn tar_and_7z_are_read_like_zip() {
    let long = format!("{}/1.csv.gz", "x".repeat(150));
    let file = tar(&[("z/2.csv", b"a\n2\n"), ("z/._2.csv", b"\0"), (&long, &gzip(b"a\n1\n"))]);
    for (name, content) in [
        ("a.tar", file.clone()),
        ("a.tar.gz", gzip(&file)),
        ("a.tzst", zstd::encode_all(&file[..], 1).unwrap()),
        ("a.tgz", written_elsewhere("gnu.tgz")),
        ("a.7z", written_elsewhere("plain.7z")),
    ] {
        check(name, &content, "", &Rows(TWO));
        check(name, &content, r"member = '2\.csv'", &Rows(r#"{"a":2}"#));
        check(name, &content[..content.len() * 2 / 3], "", &Held("cut off"));
    }
    let options = ingestd::decode::ReadOptions::default();
    for end in (256..file.len() - 512).step_by(256) {
        assert!(read("a.tar", &[&file[..end]], &options).is_err(), "{end}");
    }
    check("a.tar", file.repeat(2), "", &Held("after its end mark"));
    check("a.tar", tar(&[("1.csv", b"a\n1\n"), ("1.csv", b"a\n2\n")]), "", &Held("twice"));
    let mut damaged = written_elsewhere("plain.7z");
    damaged[38] ^= 1;
    check("a.7z", damaged, "", &Held("damaged"));
}

#[test]
fn a_hard_link_in_a_tar_is_a_file() {
    let mut archive = tar::Builder::new(tar(&[("1.csv", b"a\n1\n")])[..1024].to_vec());
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(tar::EntryType::Link);
    header.set_size(0);
    archive.append_link(&mut header, "2.csv", "1.csv").unwrap();
    check("a.tar", archive.into_inner().unwrap(), "", &Rows(r#"{"a":1} {"a":1}"#));
}

#[test]
fn a_password_opens_archives_and_workbooks() {
    for name in [
        "aes.zip",
        "zipcrypto.zip",
        "password.7z",
        "hidden-names.7z",
        "standard.xlsx",
        "agile-sha1.xlsx",
        "agile-sha512.xlsx",
    ] {
        let (file, project) = (written_elsewhere(name), job("password = { file = 'password' }"));
        check(name, &file, "", &Held("protected by a password; set [read] password"));
        let run = project.write("password", "hush").deliver(name, &file).run().exits(1);
        assert!(!run.says("cannot be opened with [read] password").stderr.contains("hush"));
        // The held file is tried again, since the secret has changed.
        project.write("password", "sésame\n").run().exits(0);
        assert_eq!(project.rows().len(), 2, "{name}");
    }
    check("a.xlsx", written_elsewhere("built-in-password.xlsx"), "", &Rows(TWO));
    check("a.7z", written_elsewhere("plain.7z"), "password = 'unused'", &Rows(TWO));
}

#[test]
fn a_wrong_password_that_passes_the_check_of_zipcrypto_is_still_named() {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let stored = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    archive.start_file("a.csv", stored.with_deprecated_encryption(b"right").unwrap()).unwrap();
    archive.write_all(b"a\n1\n").unwrap();
    let file = archive.finish().unwrap().into_inner();
    let mut archive = zip::ZipArchive::new(Cursor::new(&file)).unwrap();
    let lucky = (0..).find(|number: &u32| archive.by_index_decrypt(0, number.to_string().as_bytes()).is_ok()).unwrap();
    check("a.zip", &file, &format!("password = '{lucky}'"), &Held("[read] password"));
}

#[test]
fn a_member_that_is_not_part_of_the_table_holds_the_archive() {
    let (one, two) = (("d_1.csv", &b"a\n1\n"[..]), ("d_2.csv", &b"a\n2\n"[..]));
    for stray in [
        ("manifest.csv", &b"file,rows,a\nd_1.csv,1,x\nd_2.csv,1,y\n"[..]),
        ("MANIFEST.json", br#"{"files":2}"#),
        ("README", b"Hello\n"),
        ("SHA256SUMS", b"abc  d_1.csv\n"),
        ("d_1.csv.md5", b"abc\n"),
        ("cover.pdf", b"%PDF\xff"),
        ("export.json", br#"{"rows":2,"made":"today"}"#),
        ("b.txt", b"x\n"),
    ] {
        check_suggestion("a.zip", zip(&[one, stray, two]), "skip_members = ", TWO);
        check_suggestion("a.tar", tar(&[one, stray, two]), stray.0, TWO);
    }
    check_suggestion("a.7z", written_elsewhere("manifest.7z"), "manifest.txt", TWO);
    check("a.zip", zip(&[("d.csv", b"1\n2\n"), ("control.csv", b"2\n")]), "header = false", &Held("control.csv"));
    let project = job("");
    check_next(&project, "1.zip", zip(&[one, two]), &Rows(TWO));
    check_next(&project, "2.zip", zip(&[one, ("a_manifest.csv", b"rows\n1\n")]), &Held("[read] skip_members"));
    check("a.zip", zip(&[("o.csv", b"id,day,n\n1,2,3\n"), ("control.csv", b"day,n\n2,3\n")]), "", &Held("control.csv"));
}

#[test]
fn members_of_one_table_go_on_loading() {
    let first = ("1.csv", &b"a,b\n1,x\n"[..]);
    for (second, rows) in [
        (("2.csv", &b"B,a\ny,2\n"[..]), r#"{"a":1,"b":"x"} {"a":2,"b":"y"}"#),
        (("2.csv", b"a,b,c\n2,y,z\n"), r#"{"a":1,"b":"x","c":null} {"a":2,"b":"y","c":"z"}"#),
        (("2.jsonl", br#"{"a":2}"#), r#"{"a":1,"b":"x"} {"a":2,"b":null}"#),
        (("manifest.csv", b"a,b\n2,y\n"), r#"{"a":1,"b":"x"} {"a":2,"b":"y"}"#),
        (("manifest.done", b""), r#"{"a":1,"b":"x"}"#),
    ] {
        check("a.zip", zip(&[first, second]), "", &Warns(rows, ""));
    }
    let run = check_next(&job(""), "a.zip", zip(&[first, ("2.csv", b"a,b\n\xff,y\n")]), &Held("not valid UTF-8"));
    assert!(!run.stderr.contains("member"));
}

#[test]
fn files_that_unpack_side_by_side_load_in_order_and_a_cut_one_is_held() {
    let (project, mut random) = (crate::project::Project::new(""), fastrand::Rng::with_seed(1));
    for file in 0..4 {
        let row = |id| format!("{id},x{}\n", String::from_iter((0..2000).map(|_| random.alphanumeric())));
        let packed =
            gzip(format!("id,noise\n{}", String::from_iter((file * 900..(file + 1) * 900).map(row))).as_bytes());
        assert!(packed.len() > 1 << 20);
        project.deliver(&format!("{file}.csv.gz"), &packed[..packed.len() - if file == 2 { 99 } else { 0 }]);
    }
    let run = project.command(&["run", "job.toml"]).env("RAYON_NUM_THREADS", "16").output().unwrap();
    crate::project::Run::from(run).exits(1).says("2.csv.gz").says("cut off");
    let ids = Vec::from_iter(project.rows().iter().map(|row| row["id"].as_u64().unwrap()));
    assert!(ids == Vec::from_iter((0..1800).chain(2700..3600)));
}
