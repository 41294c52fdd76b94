//! The small programs that `doctor` runs in the sandbox. They are part of this binary, so they need no compiler.
//!
//! Each probe is bounded, and exits with status 0 if the limit that it tests never stopped it.

use std::fs::{self, File};
use std::io::Write;
use std::process::ExitCode;
use std::time::{Duration, Instant};

/// The argument that makes either binary a probe. The probe's name follows.
pub const PROBE_ROLE: &str = "--role=probe";
/// The exit status of a probe that was refused what it asked for. It prints what it saw.
pub const REFUSED: u8 = 42;

pub fn main(arguments: &[String]) -> ExitCode {
    match attempt(arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(refusal) => {
            println!("{refusal}");
            ExitCode::from(REFUSED)
        }
    }
}

fn attempt(arguments: &[String]) -> Result<(), String> {
    let (started, long) = (Instant::now(), Duration::from_secs(5));
    let refused = |what: String| move |error: std::io::Error| format!("{what} was refused: {error}");
    match arguments.first().map_or("", String::as_str) {
        "cpu" => while started.elapsed() < long {},
        "wall" => std::thread::sleep(long),
        "memory" => {
            let _held = std::hint::black_box(vec![1u8; 128 << 20]);
            std::thread::sleep(Duration::from_secs(1));
        }
        "output" => std::io::stdout().write_all(&[b'\n'; 1 << 20]).unwrap_or_default(),
        "file size" => fs::write("large", vec![0; 1 << 20]).unwrap_or_default(),
        "open files" => {
            let open = |number| File::open("/dev/null").map_err(refused(format!("file {number}")));
            (4..64).map(open).collect::<Result<Vec<_>, _>>()?;
        }
        "pids" => {
            for number in 2..32 {
                let sleeper = std::thread::Builder::new().stack_size(64 << 10).spawn(move || std::thread::sleep(long));
                sleeper.map_err(refused(format!("thread {number}")))?;
            }
            std::thread::sleep(Duration::from_secs(1));
        }
        "isolation" => {
            let sees_the_state = arguments.get(1).is_none_or(|state| fs::exists(state).unwrap_or(true));
            let read_only =
                File::create("/probe").is_err_and(|error| error.kind() == std::io::ErrorKind::ReadOnlyFilesystem);
            // With no interface up, there is no route, not even to localhost. Connecting a datagram socket sends
            // nothing.
            let has_network = std::net::UdpSocket::bind("0.0.0.0:0")
                .and_then(|socket| socket.connect(("127.0.0.1", socket.local_addr()?.port())))
                .is_ok();
            let (uid, pid) = (nix::unistd::getuid(), std::process::id());
            if !sees_the_state && read_only && !has_network && !uid.is_root() && pid == 2 {
                return Err(format!(
                    "ran as pid {pid} and uid {uid}, on a read-only root, with no network and no sight of the state"
                ));
            }
        }
        _ => {}
    }
    Ok(())
}
