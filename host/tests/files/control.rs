use std::convert::Infallible;
use std::path::Path;

use aalis_host::control::{ControlError, Server, request};
use serde_json::json;
use tokio::task::JoinHandle;

use crate::site::{Site, assert_mentions};

fn serve(config: &Path) -> JoinHandle<Infallible> {
    tokio::spawn(Server::bind(config).unwrap().serve(async |text: String| match &*text {
        "fail" => Err("it failed".into()),
        "panic" => panic!("the handler panicked"),
        _ => Ok(json!({"echo": text})),
    }))
}

async fn assert_answers(config: &Path) {
    assert_eq!(request(config, &"two\nlines").await.unwrap(), json!({"echo": "two\nlines"}));
}

#[tokio::test]
async fn answers_and_failures_reach_the_client() {
    let site = Site::new();
    let config = site.write("plugins.toml", "");
    serve(&config);
    assert_eq!(request(&config, &"fail").await.unwrap_err().to_string(), "it failed");
    assert_mentions(request(&config, &7).await.unwrap_err(), &["does not understand"]);
    assert!(matches!(request(&config, &"panic").await, Err(ControlError::NoAnswer)));
    assert!(matches!(request(&config, &"x".repeat(16 << 20)).await, Err(ControlError::TooLarge)));
    let large = "x".repeat(1 << 20);
    assert!(request(&config, &large).await.unwrap()["echo"] == large);
}

#[tokio::test]
async fn the_address_depends_only_on_where_the_config_is() {
    let site = Site::new();
    let folder = "a rather long name/".repeat(20);
    let config = site.write(&format!("{folder}plugins.toml"), "[broken");
    serve(&config);
    let roundabout = site.path(&format!("plugins/../{folder}plugins.toml"));
    assert_answers(&roundabout).await;
    std::fs::remove_file(&config).unwrap();
    assert_answers(&roundabout).await;
    let error = request(&site.path("other.toml"), &"").await.unwrap_err();
    assert_mentions(error, &["no host is running", "aalis-host --config", "other.toml"]);
}

#[tokio::test]
async fn a_second_host_is_refused_until_the_first_stops() {
    let site = Site::new();
    let config = site.write("plugins.toml", "");
    let first = serve(&config);
    assert_mentions(Server::bind(&config).err().unwrap(), &["already running", "plugins.toml"]);
    assert_answers(&config).await;
    first.abort();
    assert!(first.await.is_err());
    assert!(matches!(request(&config, &"").await, Err(ControlError::NoHost(_))));
    serve(&config);
    assert_answers(&config).await;
}

#[cfg(unix)]
mod unix {
    use std::os::unix::fs::MetadataExt;

    use aalis_host::control::address;
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    use tokio::net::{UnixSocket, UnixStream};

    use super::*;

    #[tokio::test]
    async fn the_socket_is_private_and_a_stale_one_is_not_in_the_way() {
        let site = Site::new();
        let config = site.write("plugins.toml", "");
        let socket = address(&config).unwrap();
        drop(Server::bind(&config).unwrap());
        assert!(!socket.exists());
        assert_eq!(socket.parent().unwrap().metadata().unwrap().mode() & 0o777, 0o700);

        UnixSocket::new_stream().unwrap().bind(&socket).unwrap();
        assert!(matches!(request(&config, &"").await, Err(ControlError::NoHost(_))));
        serve(&config);
        assert_answers(&config).await;
    }

    #[tokio::test]
    async fn silent_and_oversized_clients_hold_up_no_one() {
        let site = Site::new();
        let config = site.write("plugins.toml", "");
        serve(&config);
        let socket = address(&config).unwrap();
        let _silent = UnixStream::connect(&socket).await.unwrap();
        let mut oversized = BufReader::new(UnixStream::connect(&socket).await.unwrap());
        oversized.write_all(&vec![b' '; (16 << 20) + 1]).await.unwrap();
        assert_mentions(oversized.lines().next_line().await.unwrap().unwrap(), &["16 MiB"]);
        assert_answers(&config).await;
    }

    #[tokio::test]
    async fn a_host_is_found_through_a_link_even_after_it_is_swapped() {
        let site = Site::new();
        let real = site.write("one/plugins.toml", "");
        site.write("two/plugins.toml", "");
        site.symlink("one", "current");
        let linked = site.path("current/plugins.toml");
        serve(&linked);
        assert_answers(&real).await;
        site.symlink("two", "current");
        assert_answers(&linked).await;
        assert!(matches!(Server::bind(&linked), Err(ControlError::AlreadyRunning(_))));
    }
}
