//! The sample job from and into every kind of store, read back by other programs.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::rig::{Background, Rig, eventually, job, numbered};
use crate::project::Run;
use crate::proxy::Proxy;
use crate::servers::Server::*;

const READ_BACK: &str = "
import sys, duckdb, pyarrow.parquet
for folder in sys.argv[1:]:
    table = duckdb.read_parquet(folder + '/**/*.parquet', union_by_name=True).to_arrow_table()
    rows = pyarrow.parquet.read_table(folder).to_pylist()
    assert rows == table.to_pylist()
    mill = next(row for row in rows if row['Product'] == 'Mühle')
    print(sorted({row['shop'] for row in rows}), *(mill[name] for name in ['Placed', 'Unit_Price', 'Voucher']))
";

#[test]
#[ignore = "needs the test servers, DuckDB and pyarrow"]
fn the_sample_job_runs_from_and_into_every_store() {
    let config = Path::new(env!("CARGO_MANIFEST_DIR")).join("config");
    let sample = fs::read_to_string(config.join("jobs/orders.toml")).unwrap();
    let servers = [Local, Vsftpd, Mlsd, Windows, Ftps, FtpsImplicit, Openssh, Asyncssh, Minio, Gcs, Azurite];
    let copies = tempfile::tempdir().unwrap();
    let mut python = Command::new(std::env::var_os("INGESTD_TEST_PYTHON").expect("run `scripts/servers start`"));
    python.args(["-X", "utf8", "-c", READ_BACK]);
    for server in servers {
        let rig = Rig::new(server, server, "", "");
        for file in fs::read_dir(config.join("samples")).unwrap().map(Result::unwrap) {
            rig.source.write(file.file_name().to_str().unwrap(), fs::read(file.path()).unwrap());
        }
        let mut job: toml::Table = sample.parse().unwrap();
        for (table, place) in [("source", &rig.source), ("sink", &rig.sink)] {
            job[table].as_table_mut().unwrap().extend(place.folder.toml().parse::<toml::Table>().unwrap());
        }
        rig.write("job.toml", job.to_string());
        for loaded in [3, 0] {
            assert_eq!(rig.run().exits(0).json()["files_loaded"], loaded, "{server:?}");
            rig.lose_state();
        }
        let copy = copies.path().join(format!("{server:?}"));
        for path in rig.sink.paths() {
            fs::create_dir_all(copy.join(&path).parent().unwrap()).unwrap();
            fs::write(copy.join(&path), rig.sink.read(&path)).unwrap();
        }
        python.arg(copy);
    }
    let expected = "['berlin', 'dublin', 'lisbon'] 2026-03-04 1249.0 00417\n";
    assert_eq!(Run::from(python.output().unwrap()).exits(0).stdout, expected.repeat(servers.len()));
}

#[test]
#[ignore = "needs the test servers"]
fn a_large_file_is_decoded_while_it_comes_and_counts_only_once_it_is_whole() {
    let ids = numbered(&"x".repeat(200), 60_000);
    for server in [Minio, Vsftpd, Openssh] {
        let rig = Rig::new(server, Local, "", "format = 'csv'");
        rig.put("a.csv", &ids);
        let (proxy, source) = Proxy::before(&rig.source.folder);
        rig.write("job.toml", job(&source, &rig.sink.folder, "", "format = 'csv'"));
        proxy.stall_after(11 << 20);
        let run = Background::start(&mut rig.command(&["run", "job.toml"]));
        eventually(|| rig.sink.paths().iter().any(|path| path.starts_with("_staging")));
        assert_eq!(rig.sink.ids(), [""; 0]);
        eventually(|| proxy.pending() == 0);
        proxy.disconnect();
        run.finish().exits(0);
        assert!(rig.sink.ids() == ids);
    }
}
