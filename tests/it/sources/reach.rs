//! Every kind of server, through each kind of proxy and through a jump host.

use super::partner::Partner;
use super::{loads, project};
use crate::delivery::rig::{Rig, job};
use crate::proxy::Proxy;
use crate::servers::{Folder, Server};

on_sources!(
    [every_source_is_reached, every_folder_and_table_is_reached, a_refusal_is_named_and_nothing_goes_around_it]:
    socks = Socks, connect = Tinyproxy, jump_host = Jump
);

/// The keys that lead through this server, and a proxy before it that counts what passes.
struct Way {
    counter: Proxy,
    key: &'static str,
    value: toml::Value,
}

impl Way {
    fn through(server: Server) -> Self {
        let (counter, own) = Proxy::before(&server.database());
        let mut keys = own.keys().clone();
        keys.insert("url".into(), own.url.as_str().into());
        let (key, value) = if server == Server::Jump { ("jump_host", keys.into()) } else { ("proxy", own.url.into()) };
        Self { counter, key, value }
    }

    fn to(&self, folder: &Folder) -> Folder {
        folder.clone().with(self.key, self.value.clone())
    }

    #[track_caller]
    fn carries(&self, server: Server, work: impl FnOnce()) {
        let before = self.counter.bytes_passed();
        work();
        assert!(self.counter.bytes_passed() > before, "{server:?}");
    }
}

fn every_source_is_reached(through: Server) {
    let way = Way::through(through);
    for server in [Server::Postgres, Server::Mysql, Server::Bigquery, Server::Apache, Server::Dovecot] {
        let partner = Partner::on(server);
        partner.send(1, &["a"]);
        way.carries(server, || _ = loads(&project(&way.to(&partner.source), &partner.keys()), 0, &["a"]));
    }
}

fn every_folder_and_table_is_reached(through: Server) {
    use Server::*;
    let way = Way::through(through);
    for server in [Vsftpd, Ftps, Openssh, Minio, Gcs, Azurite, Postgres, Mariadb] {
        let rig = Rig::new(if server.is_database() { Local } else { server }, server, "", "");
        let source = if server.is_database() { rig.source.folder.clone() } else { way.to(&rig.source.folder) };
        rig.put("a.csv", &["a"]).write("job.toml", job(&source, &way.to(&rig.sink.folder), "", ""));
        way.carries(server, || _ = rig.loads(0, &["a"]));
    }
}

fn a_refusal_is_named_and_nothing_goes_around_it(through: Server) {
    let (mut way, partner) = (Way::through(through), Partner::on(Server::Postgres));
    partner.send(1, &["a"]);
    let web = Partner::on(Server::Apache);
    web.send(1, &["a"]);
    way.counter.set_down(true);
    for partner in [&partner, &web] {
        loads(&project(&way.to(&partner.source), &partner.keys()), 1, &[]);
    }
    way.counter.set_down(false);
    let words = match &mut way.value {
        toml::Value::String(url) => {
            *url = url.replace('@', "hush-wrong@");
            "refused the login"
        }
        keys => {
            keys["host_key"] = format!("SHA256:{}", "A".repeat(43)).into();
            "host key"
        }
    };
    let run = loads(&project(&way.to(&partner.source), &partner.keys()), 1, &[]).says(words);
    assert!(!(run.stdout + run.stderr.as_str()).contains("hush-"));
}

#[test]
#[ignore = "needs the test servers"]
fn a_jump_host_is_reached_through_a_proxy() {
    let (proxy, jump, partner) =
        (Way::through(Server::Socks), Way::through(Server::Jump), Partner::on(Server::Dovecot));
    partner.send(1, &["a"]);
    let project = project(&proxy.to(&jump.to(&partner.source)), &partner.keys());
    proxy.carries(Server::Socks, || jump.carries(Server::Jump, || _ = loads(&project, 0, &["a"])));
}
