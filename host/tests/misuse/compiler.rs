//! Runs the compiler on one small plugin, against the SDK that the tests were built with.

use std::process::Command;

const DECLARATIONS: &str = r#"
    #![allow(unused)]
    use aalis_sdk::prelude::*;
    use std::{cell::Cell, rc::Rc, sync::Arc, sync::Mutex, sync::atomic::AtomicU32};

    event!(Greeted: String = "greeted");
    hook!(Reply: String = "reply");

    async fn pause() {}
    fn keep<T>(_: T) {}
"#;

/// What the compiler says of a plugin whose `apply` has this body, unless it accepts it.
pub fn errors(body: &str, flags: &[&str]) -> Option<String> {
    let (sdk, folder) = (aalis_rig::crate_metadata("aalis_sdk"), tempfile::tempdir().unwrap());
    let plugin = format!(
        r#"{DECLARATIONS}
        #[plugin(name = "sample", version = "1.0.0")]
        async fn apply(ctx: Context) {{
            {body}
        }}"#
    );
    std::fs::write(folder.path().join("sample.rs"), plugin).unwrap();
    let compiler = std::env::var_os("RUSTC").unwrap_or_else(|| "rustc".into());
    let output = Command::new(compiler)
        .args(["--edition=2024", "--crate-type=lib", "--emit=metadata", "--color=never"])
        .arg(format!("--extern=aalis_sdk={}", sdk.display()))
        .arg(format!("-Ldependency={}", sdk.parent().unwrap().display()))
        .args(flags)
        .arg("--out-dir")
        .args([folder.path(), &folder.path().join("sample.rs")])
        .output()
        .expect("the compiler runs");
    (!output.status.success()).then(|| String::from_utf8_lossy(&output.stderr).into_owned())
}

/// `body` must be refused with each of `messages`, and accepted once `mistake` is `mended`.
#[track_caller]
pub fn refuses(body: &str, (mistake, mended): (&str, &str), messages: &[&str]) {
    let said = errors(body, &[]).unwrap_or_else(|| panic!("this compiles: {body}"));
    eprintln!("{said}");
    for message in messages {
        assert!(said.contains(message), "the compiler does not say: {message}");
    }
    if let Some(said) = errors(&body.replace(mistake, mended), &[]) {
        panic!("it is refused even when mended:\n{said}");
    }
}
