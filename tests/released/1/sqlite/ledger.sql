BEGIN TRANSACTION;
CREATE TABLE alerts (
        home TEXT NOT NULL, job TEXT NOT NULL, alerts TEXT NOT NULL,
        PRIMARY KEY (home, job)
    ) STRICT;
INSERT INTO "alerts" VALUES('','@ROOT@/snapshot.toml','{"job":"snapshot","file":"@ROOT@/snapshot.toml","is_served":false,"ends":["feed","@ROOT@/out/snapshot"],"pages":{}}');
INSERT INTO "alerts" VALUES('','@ROOT@/delta.toml','{"job":"delta","file":"@ROOT@/delta.toml","is_served":false,"ends":["feed","@ROOT@/out/delta"],"pages":{"held":{"open":{"z.csv":{"detail":"line 3: the row has 4 fields where 3 are expected; a value may hold an unquoted delimiter, or check [read] delimiter, quote and header (at least 1 bad row, and [read] max_bad_rows is 0)","tell_at":"2027-01-04T15:15:07.599842424Z","is_told":false,"has_changed":false}},"ended":{},"last_fired":null,"last_resolved":null}}}');
INSERT INTO "alerts" VALUES('','@ROOT@/folder.toml','{"job":"folder","file":"@ROOT@/folder.toml","is_served":false,"ends":["feed","@ROOT@/out/folder"],"pages":{"held":{"open":{"z.csv":{"detail":"line 3: the row has 4 fields where 3 are expected; a value may hold an unquoted delimiter, or check [read] delimiter, quote and header (at least 1 bad row, and [read] max_bad_rows is 0)","tell_at":"2027-01-04T15:15:07.076136218Z","is_told":false,"has_changed":false}},"ended":{},"last_fired":null,"last_resolved":null}}}');
INSERT INTO "alerts" VALUES('','@ROOT@/merge.toml','{"job":"merge","file":"@ROOT@/merge.toml","is_served":false,"ends":["feed","sqlite:@ROOT@/sink.db/merged"],"pages":{"held":{"open":{"z.csv":{"detail":"line 3: the row has 4 fields where 3 are expected; a value may hold an unquoted delimiter, or check [read] delimiter, quote and header (at least 1 bad row, and [read] max_bad_rows is 0)","tell_at":"2027-01-04T15:15:07.849307421Z","is_told":false,"has_changed":false}},"ended":{},"last_fired":null,"last_resolved":null}}}');
INSERT INTO "alerts" VALUES('','@ROOT@/partitioned.toml','{"job":"partitioned","file":"@ROOT@/partitioned.toml","is_served":false,"ends":["feed","@ROOT@/out/partitioned"],"pages":{"held":{"open":{"z.csv":{"detail":"line 3: the row has 4 fields where 3 are expected; a value may hold an unquoted delimiter, or check [read] delimiter, quote and header (at least 1 bad row, and [read] max_bad_rows is 0)","tell_at":"2027-01-04T15:15:07.224689939Z","is_told":false,"has_changed":false}},"ended":{},"last_fired":null,"last_resolved":null}}}');
INSERT INTO "alerts" VALUES('','@ROOT@/recipe.toml','{"job":"recipe","file":"@ROOT@/recipe.toml","is_served":false,"ends":["feed","@ROOT@/out/recipe"],"pages":{"held":{"open":{"z.csv":{"detail":"line 3: the row has 4 fields where 3 are expected; a value may hold an unquoted delimiter, or check [read] delimiter, quote and header (at least 1 bad row, and [read] max_bad_rows is 0)","tell_at":"2027-01-04T15:15:07.445362881Z","is_told":false,"has_changed":false}},"ended":{},"last_fired":null,"last_resolved":null}}}');
INSERT INTO "alerts" VALUES('','@ROOT@/table.toml','{"job":"table","file":"@ROOT@/table.toml","is_served":false,"ends":["feed","sqlite:@ROOT@/sink.db/appended"],"pages":{"held":{"open":{"z.csv":{"detail":"line 3: the row has 4 fields where 3 are expected; a value may hold an unquoted delimiter, or check [read] delimiter, quote and header (at least 1 bad row, and [read] max_bad_rows is 0)","tell_at":"2027-01-04T15:15:07.701688605Z","is_told":false,"has_changed":false}},"ended":{},"last_fired":null,"last_resolved":null}}}');
CREATE TABLE arrivals (
        job INTEGER NOT NULL, url TEXT NOT NULL, hash TEXT NOT NULL, arrived_at INTEGER NOT NULL,
        latest INTEGER NOT NULL, arrival TEXT NOT NULL,
        PRIMARY KEY (job, url, hash, arrived_at)
    ) STRICT, WITHOUT ROWID;
CREATE TABLE claims (
        job INTEGER NOT NULL, first_path TEXT NOT NULL, last_path TEXT NOT NULL,
        holder TEXT NOT NULL, done INTEGER NOT NULL
    ) STRICT;
CREATE TABLE deliveries (
        sink INTEGER NOT NULL, id INTEGER NOT NULL, load INTEGER NOT NULL, loaded_at INTEGER NOT NULL,
        url TEXT NOT NULL, size INTEGER NOT NULL, hash TEXT NOT NULL, stamp TEXT, identity TEXT,
        part TEXT, first_row INTEGER NOT NULL, rows INTEGER NOT NULL, rows_rejected INTEGER NOT NULL,
        fate TEXT NOT NULL, partitions TEXT NOT NULL,
        PRIMARY KEY (sink, id)
    ) STRICT, WITHOUT ROWID;
INSERT INTO "deliveries" VALUES(1,1,1,1799075706249,'feed/a.csv',54,'c93b4379516df1ebdf1e3a231820ac5d','54 1799075706.21220007 1799075706.21220007 10020827',NULL,'part-0000000001.parquet',0,2,0,'live','{}');
INSERT INTO "deliveries" VALUES(1,2,1,1799075706249,'feed/b.csv',54,'4fdca481f26b1d5be9bb61a1f5abeffa','54 1799075706.21296291 1799075706.21296291 10020828',NULL,'part-0000000001.parquet',2,2,0,'replaced','{}');
INSERT INTO "deliveries" VALUES(1,3,1,1799075706249,'feed/c.csv',54,'e6037432769e7f7ed67434c8514cb885','54 1799075706.21351424 1799075706.21351424 10020829',NULL,'part-0000000001.parquet',4,2,0,'live','{}');
INSERT INTO "deliveries" VALUES(1,4,1,1799075706249,'feed/d.csv',54,'4d830144b8a3adc42440b47a7dc08348','54 1799075706.21400317 1799075706.21400317 10020830',NULL,'part-0000000001.parquet',6,2,0,'unloaded','{}');
INSERT INTO "deliveries" VALUES(1,5,2,1799075707006,'feed/b.csv',54,'0ac66635c3897b5a61598fd23de96f3e','54 1799075706.950323092 1799075706.950323092 10020828',NULL,'part-0000000001.parquet',2,2,0,'live','{}');
INSERT INTO "deliveries" VALUES(2,1,1,1799075706432,'feed/a.csv',54,'c93b4379516df1ebdf1e3a231820ac5d','54 1799075706.21220007 1799075706.21220007 10020827',NULL,'part-0000000001.csv',0,2,0,'live','{"region=north":1,"region=south":1}');
INSERT INTO "deliveries" VALUES(2,2,1,1799075706432,'feed/b.csv',54,'4fdca481f26b1d5be9bb61a1f5abeffa','54 1799075706.21296291 1799075706.21296291 10020828',NULL,'part-0000000001.csv',2,2,0,'replaced','{"region=north":1,"region=south":1}');
INSERT INTO "deliveries" VALUES(2,3,1,1799075706432,'feed/c.csv',54,'e6037432769e7f7ed67434c8514cb885','54 1799075706.21351424 1799075706.21351424 10020829',NULL,'part-0000000001.csv',4,2,0,'live','{"region=north":1,"region=south":1}');
INSERT INTO "deliveries" VALUES(2,4,1,1799075706432,'feed/d.csv',54,'4d830144b8a3adc42440b47a7dc08348','54 1799075706.21400317 1799075706.21400317 10020830',NULL,'part-0000000001.csv',6,2,0,'unloaded','{"region=north":1,"region=south":1}');
INSERT INTO "deliveries" VALUES(2,5,2,1799075707162,'feed/b.csv',54,'0ac66635c3897b5a61598fd23de96f3e','54 1799075706.950323092 1799075706.950323092 10020828',NULL,'part-0000000001.csv',2,2,0,'live','{"region=north":1,"region=south":1}');
INSERT INTO "deliveries" VALUES(3,1,1,1799075706550,'feed/a.csv',54,'c93b4379516df1ebdf1e3a231820ac5d','54 1799075706.21220007 1799075706.21220007 10020827',NULL,'part-0000000001.jsonl',0,2,0,'live','{}');
INSERT INTO "deliveries" VALUES(3,2,1,1799075706550,'feed/b.csv',54,'4fdca481f26b1d5be9bb61a1f5abeffa','54 1799075706.21296291 1799075706.21296291 10020828',NULL,'part-0000000001.jsonl',2,2,0,'replaced','{}');
INSERT INTO "deliveries" VALUES(3,3,1,1799075706550,'feed/c.csv',54,'e6037432769e7f7ed67434c8514cb885','54 1799075706.21351424 1799075706.21351424 10020829',NULL,'part-0000000001.jsonl',4,2,0,'live','{}');
INSERT INTO "deliveries" VALUES(3,4,1,1799075706550,'feed/d.csv',54,'4d830144b8a3adc42440b47a7dc08348','54 1799075706.21400317 1799075706.21400317 10020830',NULL,'part-0000000001.jsonl',6,2,0,'unloaded','{}');
INSERT INTO "deliveries" VALUES(3,5,2,1799075707425,'feed/b.csv',54,'0ac66635c3897b5a61598fd23de96f3e','54 1799075706.950323092 1799075706.950323092 10020828',NULL,'part-0000000001.jsonl',2,2,0,'live','{}');
INSERT INTO "deliveries" VALUES(4,1,1,1799075706645,'feed/a.csv',54,'c93b4379516df1ebdf1e3a231820ac5d','54 1799075706.21220007 1799075706.21220007 10020827',NULL,'part-0000000001',0,2,0,'live','{}');
INSERT INTO "deliveries" VALUES(4,2,1,1799075706645,'feed/b.csv',54,'4fdca481f26b1d5be9bb61a1f5abeffa','54 1799075706.21296291 1799075706.21296291 10020828',NULL,'part-0000000001',0,2,0,'replaced','{}');
INSERT INTO "deliveries" VALUES(4,3,1,1799075706645,'feed/c.csv',54,'e6037432769e7f7ed67434c8514cb885','54 1799075706.21351424 1799075706.21351424 10020829',NULL,'part-0000000001',0,2,0,'live','{}');
INSERT INTO "deliveries" VALUES(4,4,1,1799075706645,'feed/d.csv',54,'4d830144b8a3adc42440b47a7dc08348','54 1799075706.21400317 1799075706.21400317 10020830',NULL,'part-0000000001',0,2,0,'unloaded','{}');
INSERT INTO "deliveries" VALUES(4,5,2,1799075707545,'feed/b.csv',54,'0ac66635c3897b5a61598fd23de96f3e','54 1799075706.950323092 1799075706.950323092 10020828',NULL,'part-0000000002',0,2,0,'live','{}');
INSERT INTO "deliveries" VALUES(5,1,1,1799075706742,'feed/a.csv',54,'c93b4379516df1ebdf1e3a231820ac5d','54 1799075706.21220007 1799075706.21220007 10020827',NULL,NULL,0,2,0,'live','{}');
INSERT INTO "deliveries" VALUES(5,2,1,1799075706742,'feed/b.csv',54,'4fdca481f26b1d5be9bb61a1f5abeffa','54 1799075706.21296291 1799075706.21296291 10020828',NULL,NULL,0,2,0,'replaced','{}');
INSERT INTO "deliveries" VALUES(5,3,1,1799075706742,'feed/c.csv',54,'e6037432769e7f7ed67434c8514cb885','54 1799075706.21351424 1799075706.21351424 10020829',NULL,NULL,0,2,0,'live','{}');
INSERT INTO "deliveries" VALUES(5,4,1,1799075706742,'feed/d.csv',54,'4d830144b8a3adc42440b47a7dc08348','54 1799075706.21400317 1799075706.21400317 10020830',NULL,NULL,0,2,0,'unloaded','{}');
INSERT INTO "deliveries" VALUES(5,5,2,1799075707681,'feed/b.csv',54,'0ac66635c3897b5a61598fd23de96f3e','54 1799075706.950323092 1799075706.950323092 10020828',NULL,NULL,0,2,0,'live','{}');
INSERT INTO "deliveries" VALUES(6,1,1,1799075706836,'feed/a.csv',54,'c93b4379516df1ebdf1e3a231820ac5d','54 1799075706.21220007 1799075706.21220007 10020827',NULL,NULL,0,2,0,'live','{}');
INSERT INTO "deliveries" VALUES(6,2,1,1799075706836,'feed/b.csv',54,'4fdca481f26b1d5be9bb61a1f5abeffa','54 1799075706.21296291 1799075706.21296291 10020828',NULL,NULL,0,2,0,'replaced','{}');
INSERT INTO "deliveries" VALUES(6,3,1,1799075706836,'feed/c.csv',54,'e6037432769e7f7ed67434c8514cb885','54 1799075706.21351424 1799075706.21351424 10020829',NULL,NULL,0,2,0,'live','{}');
INSERT INTO "deliveries" VALUES(6,4,1,1799075706836,'feed/d.csv',54,'4d830144b8a3adc42440b47a7dc08348','54 1799075706.21400317 1799075706.21400317 10020830',NULL,NULL,0,2,0,'unloaded','{}');
INSERT INTO "deliveries" VALUES(6,5,2,1799075707808,'feed/b.csv',54,'0ac66635c3897b5a61598fd23de96f3e','54 1799075706.950323092 1799075706.950323092 10020828',NULL,NULL,0,2,0,'live','{}');
INSERT INTO "deliveries" VALUES(7,5,2,1799075707910,'feed/a.csv',54,'c93b4379516df1ebdf1e3a231820ac5d','54 1799075706.21220007 1799075706.21220007 10020827',NULL,'snapshot.parquet',0,2,0,'live','{}');
INSERT INTO "deliveries" VALUES(7,6,2,1799075707910,'feed/b.csv',54,'0ac66635c3897b5a61598fd23de96f3e','54 1799075706.950323092 1799075706.950323092 10020828',NULL,'snapshot.parquet',2,2,0,'live','{}');
INSERT INTO "deliveries" VALUES(7,7,2,1799075707910,'feed/c.csv',54,'e6037432769e7f7ed67434c8514cb885','54 1799075706.21351424 1799075706.21351424 10020829',NULL,'snapshot.parquet',4,2,0,'live','{}');
INSERT INTO "deliveries" VALUES(7,8,2,1799075707910,'feed/d.csv',54,'4d830144b8a3adc42440b47a7dc08348','54 1799075706.21400317 1799075706.21400317 10020830',NULL,'snapshot.parquet',6,2,0,'live','{}');
CREATE TABLE files (
        job INTEGER NOT NULL, url TEXT NOT NULL,
        state TEXT NOT NULL, stamp TEXT NOT NULL, since INTEGER NOT NULL, sure INTEGER NOT NULL,
        hash TEXT, settings TEXT, reason TEXT,
        PRIMARY KEY (job, url)
    ) STRICT, WITHOUT ROWID;
INSERT INTO "files" VALUES(1,'feed/y.csv','skipped','55 1799075706.950707125 1799075706.950707125 10020921',1799075708038,1,'abf5b49828604e194b511ba4e3f9a324',NULL,NULL);
INSERT INTO "files" VALUES(1,'feed/z.csv','held','55 1799075708.888310695 1799075708.888310695 10020922',1799075708906,0,'a71b66c9bff74c7d80ff04d184085e3d','fb01f3aa8eaafcbc','line 3: the row has 4 fields where 3 are expected; a value may hold an unquoted delimiter, or check [read] delimiter, quote and header (at least 1 bad row, and [read] max_bad_rows is 0)');
INSERT INTO "files" VALUES(2,'feed/y.csv','skipped','55 1799075706.950707125 1799075706.950707125 10020921',1799075708124,1,'abf5b49828604e194b511ba4e3f9a324',NULL,NULL);
INSERT INTO "files" VALUES(2,'feed/z.csv','held','55 1799075708.888310695 1799075708.888310695 10020922',1799075708938,1,'a71b66c9bff74c7d80ff04d184085e3d','5139eb6028a90a8f','line 3: the row has 4 fields where 3 are expected; a value may hold an unquoted delimiter, or check [read] delimiter, quote and header (at least 1 bad row, and [read] max_bad_rows is 0)');
INSERT INTO "files" VALUES(3,'feed/y.csv','skipped','55 1799075706.950707125 1799075706.950707125 10020921',1799075708163,1,'abf5b49828604e194b511ba4e3f9a324',NULL,NULL);
INSERT INTO "files" VALUES(3,'feed/z.csv','held','55 1799075708.888310695 1799075708.888310695 10020922',1799075708980,1,'a71b66c9bff74c7d80ff04d184085e3d','1f833c971222d0ea','line 3: the row has 4 fields where 3 are expected; a value may hold an unquoted delimiter, or check [read] delimiter, quote and header (at least 1 bad row, and [read] max_bad_rows is 0)');
INSERT INTO "files" VALUES(4,'feed/y.csv','skipped','55 1799075706.950707125 1799075706.950707125 10020921',1799075707986,1,'abf5b49828604e194b511ba4e3f9a324',NULL,NULL);
INSERT INTO "files" VALUES(4,'feed/z.csv','held','55 1799075708.888310695 1799075708.888310695 10020922',1799075709043,1,'a71b66c9bff74c7d80ff04d184085e3d','204003a64b0e9a20','line 3: the row has 4 fields where 3 are expected; a value may hold an unquoted delimiter, or check [read] delimiter, quote and header (at least 1 bad row, and [read] max_bad_rows is 0)');
INSERT INTO "files" VALUES(5,'feed/y.csv','skipped','55 1799075706.950707125 1799075706.950707125 10020921',1799075708198,1,'abf5b49828604e194b511ba4e3f9a324',NULL,NULL);
INSERT INTO "files" VALUES(5,'feed/z.csv','held','55 1799075708.888310695 1799075708.888310695 10020922',1799075709091,1,'a71b66c9bff74c7d80ff04d184085e3d','fb01f3aa8eaafcbc','line 3: the row has 4 fields where 3 are expected; a value may hold an unquoted delimiter, or check [read] delimiter, quote and header (at least 1 bad row, and [read] max_bad_rows is 0)');
INSERT INTO "files" VALUES(6,'feed/y.csv','skipped','55 1799075706.950707125 1799075706.950707125 10020921',1799075708087,1,'abf5b49828604e194b511ba4e3f9a324',NULL,NULL);
INSERT INTO "files" VALUES(6,'feed/z.csv','held','55 1799075708.888310695 1799075708.888310695 10020922',1799075709136,1,'a71b66c9bff74c7d80ff04d184085e3d','64a3bd4b21c07d17','line 3: the row has 4 fields where 3 are expected; a value may hold an unquoted delimiter, or check [read] delimiter, quote and header (at least 1 bad row, and [read] max_bad_rows is 0)');
CREATE TABLE jobs (
        id INTEGER PRIMARY KEY,
        name TEXT NOT NULL, source TEXT NOT NULL, sink INTEGER NOT NULL,
        state TEXT NOT NULL DEFAULT '{}',
        UNIQUE (name, source, sink)
    ) STRICT;
INSERT INTO "jobs" VALUES(1,'folder','feed',1,'{"first_run":"2027-01-04T15:15:06.170615444Z","first_scheduled":null,"last_good_poll":"2027-01-04T15:15:08.903456486Z","covered_start":null,"merge_waits_from":null,"backfilled":[],"last_wide_poll":"2027-01-04T15:15:06.170615444Z","last_loaded":"2027-01-04T15:15:08.312116473Z","last_run":{"at":"2027-01-04T15:15:08.903456486Z","error":null},"snapshot_settings":null,"last_pruned":"2027-01-04T15:15:08.903456486Z","expecting":null}');
INSERT INTO "jobs" VALUES(2,'partitioned','feed',2,'{"first_run":"2027-01-04T15:15:06.350308649Z","first_scheduled":null,"last_good_poll":"2027-01-04T15:15:08.936043224Z","covered_start":null,"merge_waits_from":null,"backfilled":[],"last_wide_poll":"2027-01-04T15:15:06.350308649Z","last_loaded":"2027-01-04T15:15:08.381967003Z","last_run":{"at":"2027-01-04T15:15:08.936043224Z","error":null},"snapshot_settings":null,"last_pruned":"2027-01-04T15:15:08.936043224Z","expecting":null}');
INSERT INTO "jobs" VALUES(3,'recipe','feed',3,'{"first_run":"2027-01-04T15:15:06.51446318Z","first_scheduled":null,"last_good_poll":"2027-01-04T15:15:08.971366666Z","covered_start":null,"merge_waits_from":null,"backfilled":[],"last_wide_poll":"2027-01-04T15:15:06.51446318Z","last_loaded":"2027-01-04T15:15:08.463928637Z","last_run":{"at":"2027-01-04T15:15:08.971366666Z","error":null},"snapshot_settings":null,"last_pruned":"2027-01-04T15:15:08.971366666Z","expecting":null}');
INSERT INTO "jobs" VALUES(4,'delta','feed',4,'{"first_run":"2027-01-04T15:15:06.605470061Z","first_scheduled":null,"last_good_poll":"2027-01-04T15:15:09.034932283Z","covered_start":null,"merge_waits_from":null,"backfilled":[],"last_wide_poll":"2027-01-04T15:15:06.605470061Z","last_loaded":"2027-01-04T15:15:08.263078535Z","last_run":{"at":"2027-01-04T15:15:09.034932283Z","error":null},"snapshot_settings":null,"last_pruned":"2027-01-04T15:15:09.034932283Z","expecting":null}');
INSERT INTO "jobs" VALUES(5,'table','feed',5,'{"first_run":"2027-01-04T15:15:06.722390292Z","first_scheduled":null,"last_good_poll":"2027-01-04T15:15:09.088784704Z","covered_start":null,"merge_waits_from":null,"backfilled":[],"last_wide_poll":"2027-01-04T15:15:06.722390292Z","last_loaded":"2027-01-04T15:15:08.503780726Z","last_run":{"at":"2027-01-04T15:15:09.088784704Z","error":null},"snapshot_settings":null,"last_pruned":"2027-01-04T15:15:09.088784704Z","expecting":null}');
INSERT INTO "jobs" VALUES(6,'merge','feed',6,'{"first_run":"2027-01-04T15:15:06.792659322Z","first_scheduled":null,"last_good_poll":"2027-01-04T15:15:09.131557322Z","covered_start":null,"merge_waits_from":null,"backfilled":[],"last_wide_poll":"2027-01-04T15:15:06.792659322Z","last_loaded":"2027-01-04T15:15:08.346998957Z","last_run":{"at":"2027-01-04T15:15:09.131557322Z","error":null},"snapshot_settings":null,"last_pruned":"2027-01-04T15:15:09.131557322Z","expecting":null}');
INSERT INTO "jobs" VALUES(7,'snapshot','feed',7,'{"first_run":"2027-01-04T15:15:06.892863683Z","first_scheduled":null,"last_good_poll":"2027-01-04T15:15:09.188012789Z","covered_start":null,"merge_waits_from":null,"backfilled":[],"last_wide_poll":"2027-01-04T15:15:06.892863683Z","last_loaded":"2027-01-04T15:15:07.910870189Z","last_run":{"at":"2027-01-04T15:15:09.188012789Z","error":null},"snapshot_settings":"2c124e43ea894dce ","last_pruned":"2027-01-04T15:15:09.188012789Z","expecting":null}');
CREATE TABLE leases (
        name TEXT NOT NULL PRIMARY KEY, holder TEXT NOT NULL UNIQUE, poll INTEGER NOT NULL, expires INTEGER NOT NULL
    ) STRICT;
CREATE TABLE outbox (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        home TEXT NOT NULL, route TEXT NOT NULL, queued_at INTEGER NOT NULL, message TEXT NOT NULL,
        claimed_until INTEGER NOT NULL DEFAULT 0, error TEXT
    ) STRICT;
CREATE TABLE pauses (file TEXT NOT NULL PRIMARY KEY) STRICT;
CREATE TABLE periods (
        job INTEGER NOT NULL, deadline INTEGER NOT NULL, state TEXT NOT NULL, period TEXT NOT NULL,
        PRIMARY KEY (job, deadline)
    ) STRICT, WITHOUT ROWID;
CREATE TABLE polls (
        job INTEGER NOT NULL PRIMARY KEY,
        began INTEGER NOT NULL DEFAULT 0, again INTEGER NOT NULL DEFAULT 0, due INTEGER NOT NULL,
        failures INTEGER NOT NULL DEFAULT 0, has_error INTEGER NOT NULL DEFAULT 0, asked INTEGER NOT NULL DEFAULT 0
    ) STRICT;
CREATE TABLE refusals (login TEXT NOT NULL PRIMARY KEY, ends INTEGER NOT NULL, cause TEXT NOT NULL) STRICT;
CREATE TABLE rounds (job INTEGER NOT NULL PRIMARY KEY, round TEXT NOT NULL, holder TEXT NOT NULL) STRICT;
CREATE TABLE runs (
        job INTEGER NOT NULL, number INTEGER NOT NULL, at INTEGER NOT NULL, millis INTEGER NOT NULL,
        files_loaded INTEGER NOT NULL, files_held INTEGER NOT NULL,
        rows INTEGER NOT NULL, rows_rejected INTEGER NOT NULL, rows_removed INTEGER NOT NULL, bytes INTEGER NOT NULL,
        error TEXT, times INTEGER NOT NULL,
        PRIMARY KEY (job, number)
    ) STRICT, WITHOUT ROWID;
INSERT INTO "runs" VALUES(1,1,1799075706170,175,4,0,8,0,0,216,NULL,1);
INSERT INTO "runs" VALUES(1,2,1799075706980,82,1,2,2,0,2,54,NULL,1);
INSERT INTO "runs" VALUES(1,3,1799075708309,12,0,0,0,0,2,0,NULL,1);
INSERT INTO "runs" VALUES(1,4,1799075708903,10,0,1,0,0,0,0,NULL,1);
INSERT INTO "runs" VALUES(2,1,1799075706350,126,4,0,8,0,0,216,NULL,1);
INSERT INTO "runs" VALUES(2,2,1799075707108,108,1,2,2,0,2,54,NULL,1);
INSERT INTO "runs" VALUES(2,3,1799075708379,47,0,0,0,0,2,0,NULL,1);
INSERT INTO "runs" VALUES(2,4,1799075708936,10,0,1,0,0,0,0,NULL,1);
INSERT INTO "runs" VALUES(3,1,1799075706514,74,4,0,8,0,0,216,NULL,1);
INSERT INTO "runs" VALUES(3,2,1799075707336,109,1,2,2,0,2,54,NULL,1);
INSERT INTO "runs" VALUES(3,3,1799075708459,13,0,0,0,0,2,0,NULL,1);
INSERT INTO "runs" VALUES(3,4,1799075708971,28,0,1,0,0,0,0,NULL,1);
INSERT INTO "runs" VALUES(4,1,1799075706605,94,4,0,8,0,0,216,NULL,1);
INSERT INTO "runs" VALUES(4,2,1799075707483,110,1,2,2,0,2,54,NULL,1);
INSERT INTO "runs" VALUES(4,3,1799075708255,30,0,0,0,0,2,0,NULL,1);
INSERT INTO "runs" VALUES(4,4,1799075709034,20,0,1,0,0,0,0,NULL,1);
INSERT INTO "runs" VALUES(5,1,1799075706722,45,4,0,8,0,0,216,NULL,1);
INSERT INTO "runs" VALUES(5,2,1799075707643,54,1,2,2,0,2,54,NULL,1);
INSERT INTO "runs" VALUES(5,3,1799075708501,21,0,0,0,0,2,0,NULL,1);
INSERT INTO "runs" VALUES(5,4,1799075709088,11,0,1,0,0,0,0,NULL,1);
INSERT INTO "runs" VALUES(6,1,1799075706792,61,4,0,8,0,0,216,NULL,1);
INSERT INTO "runs" VALUES(6,2,1799075707753,88,1,2,2,0,2,54,NULL,1);
INSERT INTO "runs" VALUES(6,3,1799075708345,8,0,0,0,0,2,0,NULL,1);
INSERT INTO "runs" VALUES(6,4,1799075709131,24,0,1,0,0,0,0,NULL,1);
INSERT INTO "runs" VALUES(7,1,1799075706892,38,4,0,8,0,0,216,NULL,1);
INSERT INTO "runs" VALUES(7,2,1799075707903,22,4,0,8,0,0,216,NULL,1);
CREATE TABLE sinks (
        id INTEGER PRIMARY KEY,
        identity TEXT NOT NULL UNIQUE,
        last_load INTEGER NOT NULL DEFAULT 0,
        last_token TEXT NOT NULL DEFAULT '',
        last_delivery INTEGER NOT NULL DEFAULT 0
    ) STRICT;
INSERT INTO "sinks" VALUES(1,'@ROOT@/out/folder',3,'3687902c90b57750',5);
INSERT INTO "sinks" VALUES(2,'@ROOT@/out/partitioned',3,'37aac6270d16b8d3',5);
INSERT INTO "sinks" VALUES(3,'@ROOT@/out/recipe',3,'2be79b0c516a861e',5);
INSERT INTO "sinks" VALUES(4,'@ROOT@/out/delta',3,'e6c10842c662763d',5);
INSERT INTO "sinks" VALUES(5,'sqlite:@ROOT@/sink.db/appended',3,'a01480df9d676659',5);
INSERT INTO "sinks" VALUES(6,'sqlite:@ROOT@/sink.db/merged',3,'5c804ef8c2e72aea',5);
INSERT INTO "sinks" VALUES(7,'@ROOT@/out/snapshot',2,'210f705d0dc675c2',8);
CREATE TABLE spool (
        path TEXT NOT NULL, start INTEGER NOT NULL, stamp TEXT NOT NULL, bytes BLOB NOT NULL,
        PRIMARY KEY (path, start)
    ) STRICT;
CREATE TABLE transfers (fingerprint TEXT NOT NULL) STRICT;
CREATE TABLE versions (
        owner TEXT NOT NULL, number INTEGER NOT NULL,
        url TEXT NOT NULL, hash TEXT NOT NULL, pruned INTEGER NOT NULL DEFAULT 0, version TEXT NOT NULL,
        PRIMARY KEY (owner, number)
    ) STRICT, WITHOUT ROWID;
INSERT INTO "versions" VALUES('delta-d5192b68',6,'feed/z.csv','004e959eae1032a585ff7b1d27e1d5a1',0,'{"number":6,"url":"feed/z.csv","size":55,"hash":"004e959eae1032a585ff7b1d27e1d5a1","kept_at":"2027-01-04T15:15:07.518546019Z","kept_for":"held","groups":[],"date":null}');
INSERT INTO "versions" VALUES('delta-d5192b68',7,'feed/b.csv','0ac66635c3897b5a61598fd23de96f3e',0,'{"number":7,"url":"feed/b.csv","size":54,"hash":"0ac66635c3897b5a61598fd23de96f3e","kept_at":"2027-01-04T15:15:07.538495819Z","kept_for":"replay","groups":[],"date":null}');
INSERT INTO "versions" VALUES('delta-d5192b68',8,'feed/z.csv','a71b66c9bff74c7d80ff04d184085e3d',0,'{"number":8,"url":"feed/z.csv","size":55,"hash":"a71b66c9bff74c7d80ff04d184085e3d","kept_at":"2027-01-04T15:15:09.051280959Z","kept_for":"held","groups":[],"date":null}');
INSERT INTO "versions" VALUES('folder-9a8b7d53',6,'feed/z.csv','004e959eae1032a585ff7b1d27e1d5a1',0,'{"number":6,"url":"feed/z.csv","size":55,"hash":"004e959eae1032a585ff7b1d27e1d5a1","kept_at":"2027-01-04T15:15:06.993091624Z","kept_for":"held","groups":[],"date":null}');
INSERT INTO "versions" VALUES('folder-9a8b7d53',7,'feed/b.csv','0ac66635c3897b5a61598fd23de96f3e',0,'{"number":7,"url":"feed/b.csv","size":54,"hash":"0ac66635c3897b5a61598fd23de96f3e","kept_at":"2027-01-04T15:15:07.000410586Z","kept_for":"replay","groups":[],"date":null}');
INSERT INTO "versions" VALUES('folder-9a8b7d53',8,'feed/z.csv','a71b66c9bff74c7d80ff04d184085e3d',0,'{"number":8,"url":"feed/z.csv","size":55,"hash":"a71b66c9bff74c7d80ff04d184085e3d","kept_at":"2027-01-04T15:15:08.909874364Z","kept_for":"held","groups":[],"date":null}');
INSERT INTO "versions" VALUES('merge-7bb1518a',6,'feed/z.csv','004e959eae1032a585ff7b1d27e1d5a1',0,'{"number":6,"url":"feed/z.csv","size":55,"hash":"004e959eae1032a585ff7b1d27e1d5a1","kept_at":"2027-01-04T15:15:07.785426665Z","kept_for":"held","groups":[],"date":null}');
INSERT INTO "versions" VALUES('merge-7bb1518a',7,'feed/b.csv','0ac66635c3897b5a61598fd23de96f3e',0,'{"number":7,"url":"feed/b.csv","size":54,"hash":"0ac66635c3897b5a61598fd23de96f3e","kept_at":"2027-01-04T15:15:07.80162726Z","kept_for":"replay","groups":[],"date":null}');
INSERT INTO "versions" VALUES('merge-7bb1518a',8,'feed/z.csv','a71b66c9bff74c7d80ff04d184085e3d',0,'{"number":8,"url":"feed/z.csv","size":55,"hash":"a71b66c9bff74c7d80ff04d184085e3d","kept_at":"2027-01-04T15:15:09.146884324Z","kept_for":"held","groups":[],"date":null}');
INSERT INTO "versions" VALUES('partitioned-b3429919',6,'feed/z.csv','004e959eae1032a585ff7b1d27e1d5a1',0,'{"number":6,"url":"feed/z.csv","size":55,"hash":"004e959eae1032a585ff7b1d27e1d5a1","kept_at":"2027-01-04T15:15:07.137827287Z","kept_for":"held","groups":[],"date":null}');
INSERT INTO "versions" VALUES('partitioned-b3429919',7,'feed/b.csv','0ac66635c3897b5a61598fd23de96f3e',0,'{"number":7,"url":"feed/b.csv","size":54,"hash":"0ac66635c3897b5a61598fd23de96f3e","kept_at":"2027-01-04T15:15:07.156466872Z","kept_for":"replay","groups":[],"date":null}');
INSERT INTO "versions" VALUES('partitioned-b3429919',8,'feed/z.csv','a71b66c9bff74c7d80ff04d184085e3d',0,'{"number":8,"url":"feed/z.csv","size":55,"hash":"a71b66c9bff74c7d80ff04d184085e3d","kept_at":"2027-01-04T15:15:08.943172503Z","kept_for":"held","groups":[],"date":null}');
INSERT INTO "versions" VALUES('recipe-d1b3ca96',6,'feed/z.csv','004e959eae1032a585ff7b1d27e1d5a1',0,'{"number":6,"url":"feed/z.csv","size":55,"hash":"004e959eae1032a585ff7b1d27e1d5a1","kept_at":"2027-01-04T15:15:07.402505692Z","kept_for":"held","groups":[],"date":null}');
INSERT INTO "versions" VALUES('recipe-d1b3ca96',7,'feed/b.csv','0ac66635c3897b5a61598fd23de96f3e',0,'{"number":7,"url":"feed/b.csv","size":54,"hash":"0ac66635c3897b5a61598fd23de96f3e","kept_at":"2027-01-04T15:15:07.414463375Z","kept_for":"replay","groups":[],"date":null}');
INSERT INTO "versions" VALUES('recipe-d1b3ca96',8,'feed/z.csv','a71b66c9bff74c7d80ff04d184085e3d',0,'{"number":8,"url":"feed/z.csv","size":55,"hash":"a71b66c9bff74c7d80ff04d184085e3d","kept_at":"2027-01-04T15:15:08.99066194Z","kept_for":"held","groups":[],"date":null}');
INSERT INTO "versions" VALUES('table-394aced1',6,'feed/z.csv','004e959eae1032a585ff7b1d27e1d5a1',0,'{"number":6,"url":"feed/z.csv","size":55,"hash":"004e959eae1032a585ff7b1d27e1d5a1","kept_at":"2027-01-04T15:15:07.668985484Z","kept_for":"held","groups":[],"date":null}');
INSERT INTO "versions" VALUES('table-394aced1',7,'feed/b.csv','0ac66635c3897b5a61598fd23de96f3e',0,'{"number":7,"url":"feed/b.csv","size":54,"hash":"0ac66635c3897b5a61598fd23de96f3e","kept_at":"2027-01-04T15:15:07.675070044Z","kept_for":"replay","groups":[],"date":null}');
INSERT INTO "versions" VALUES('table-394aced1',8,'feed/z.csv','a71b66c9bff74c7d80ff04d184085e3d',0,'{"number":8,"url":"feed/z.csv","size":55,"hash":"a71b66c9bff74c7d80ff04d184085e3d","kept_at":"2027-01-04T15:15:09.096351857Z","kept_for":"held","groups":[],"date":null}');
CREATE INDEX deliveries_by_url ON deliveries (sink, url);
CREATE INDEX deliveries_by_hash ON deliveries (sink, hash);
CREATE INDEX deliveries_by_part ON deliveries (sink, part);
CREATE INDEX deliveries_by_identity ON deliveries (sink, identity) WHERE identity IS NOT NULL;
CREATE INDEX versions_by_url ON versions (owner, url);
CREATE INDEX arrivals_by_time ON arrivals (job, latest);
CREATE INDEX arrivals_by_hash ON arrivals (job, hash);
CREATE INDEX outbox_by_route ON outbox (home, route, id);
CREATE INDEX claims_by_job ON claims (job);
DELETE FROM "sqlite_sequence";
COMMIT;
PRAGMA user_version = 1;
