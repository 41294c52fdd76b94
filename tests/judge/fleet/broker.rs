//! Credentials and TLS.

use std::process::Command;

use serde_json::json;

use crate::support::bank::RIGHT;
use crate::support::fleet::{Broker, Fleet};
use crate::support::network::make_certificates;
use crate::support::{Folder, JUDGED, Said, Setup, assert_has, eventually, example};

#[test]
fn only_a_host_with_the_password_and_a_certificate_joins_and_only_the_true_broker_is_trusted() {
    let folder = Folder::with(&[("password", "\u{feff}pa ss\"word\r\n"), ("wrong", "guess")]);
    make_certificates(&folder);
    let documented = example("fleet.md", "conf").replace("/etc/nats/", "").replace("\"SECRET\"", "'pa ss\"word'");
    folder.write(
        "nats.conf",
        documented.replace("/var/lib/nats", folder.path()).replace("tls {", "tls { verify: true, ca_file: ca.pem"),
    );
    let files = [("password", "password"), ("ca", "ca.pem"), ("cert", "cert.pem"), ("key", "key.pem")];
    let files = files.map(|(key, file)| format!("{key}_file = '{}'\n", folder.join(file))).concat();
    let fleet =
        Fleet::on(Broker::start(folder), "tls", &format!("deadline = '2s'\nuser = 'judged'\n{files}")).staffed(1);
    assert_has(&fleet.finish(&fleet.detach(RIGHT, "")), json!({"verdict": "AC"}));

    for (changes, words) in [
        (&[("/password'", "/wrong'")][..], "authorization violation"),
        (&[("/ca.pem", "/other.pem")], "invalid peer certificate"),
        (&[("/cert.pem", "/other.pem"), ("/key.pem", "/other.key")], "cannot use the broker"),
    ] {
        let setup = fleet.worker_setup("stranger");
        let config = changes.iter().fold(setup.config.clone(), |config, (from, to)| config.replace(from, to));
        let stranger = Setup { config, ..setup }.start();
        eventually(words, || stranger.log().contains(words).then_some(()));
        assert!(!stranger.log().contains("joined") && !stranger.log().contains("guess"), "{}", stranger.log());
    }
    assert_has(&fleet.bank.json("hosts"), json!({"hosts": [{"host": "w0"}]}));
}

#[test]
fn a_token_works_and_a_broker_without_tls_is_not_taken_for_one_with_it() {
    let folder = Folder::with(&[
        ("token", "secret\n"),
        ("nats.conf", "jetstream { store_dir: here }\nauthorization { token: secret }"),
    ]);
    let config = format!("deadline = '10s'\npassword_file = '{}'", folder.join("token"));
    let fleet = Fleet::on(Broker::start(folder), "nats", &config).staffed(1);
    let setup = fleet.worker_setup("w1");
    let wary = Setup { config: setup.config.replace("nats://", "tls://"), ..setup.clone() }.start();
    eventually("it to give up", || {
        wary.log().contains("cannot use the broker: cannot connect to tls://").then_some(())
    });

    assert!(wary.http("GET /v1/metrics", "").body.contains("broker_up 0"));
    let diagnosis = wary.ctl(&["doctor"]);
    assert!(diagnosis.status == 1 && diagnosis.stdout.contains("cannot connect to tls://"), "{diagnosis:?}");
    let namesake = fleet.bank.daemon.setup.clone().start();
    eventually("it to be refused", || namesake.log().contains("another coordinator is named c").then_some(()));

    let folder = Folder::with(&[("config", &setup.config.replace("/token", "/none"))]);
    let arguments = ["--config=config", "--state=state", "--socket=socket", "--enforcement=watchdog"];
    Said::by(Command::new(JUDGED).args(arguments).arg("--check-config").current_dir(folder.path()))
        .assert_failed(2, "fleet.password_file: cannot read");
}
