//! Mistakes that must not compile, and what their author is told.

mod compiler;

use compiler::{errors, refuses};

/// The same statements as the body of a listener and of a middleware.
fn handlers(setup: &str, body: &str) -> [String; 2] {
    [
        format!("{setup} ctx.on(Greeted, async move |text| {{ {body} }});"),
        format!("{setup} ctx.middleware(Reply, async move |text, next| {{ {body} }});"),
    ]
}

#[test]
fn e7_a_misspelt_event() {
    let body = "ctx.emit(Greted, &String::new()).await;";
    refuses(body, ("Greted", "Greeted"), &["cannot find value `Greted`", "similar name exists"]);
}

#[test]
fn e7_an_undeclared_event() {
    let messages = ["`&str` is not an event", "declare an event with `event!`"];
    refuses(r#"ctx.on("greeted", async |_| ());"#, (r#""greeted""#, "Greeted"), &messages);
}

#[test]
fn e7_a_wrong_payload() {
    let message = ["expected `&String`, found `&u32`"];
    refuses("ctx.emit(Greeted, &7u32).await;", ("7u32", "String::new()"), &message);
    refuses("ctx.on(Greeted, async |n: &u32| ());", ("u32", "String"), &["String", "u32"]);
    let message = ["expected `&mut String`, found `&mut u32`"];
    refuses("ctx.run_hook(Reply, &mut 7u32).await;", ("7u32", "String::new()"), &message);
}

#[test]
fn e1_a_listener_that_changes_its_payload() {
    let body = "ctx.on(Greeted, async |text| text.clear());";
    refuses(body, ("text.clear()", "keep(text)"), &["as mutable"]);
}

#[test]
fn an_rc_across_an_await() {
    for handler in handlers("", "let count = Rc::new(1); pause().await; keep(count);") {
        refuses(&handler, ("Rc::", "Arc::"), &["Send", "Rc<i32>", "await occurs here"]);
    }
}

#[test]
fn a_mutex_guard_across_an_await() {
    let body = "let guard = lock.lock().unwrap(); pause().await;";
    for handler in handlers("let lock = Mutex::new(1);", body) {
        let mended = ("let guard = lock.lock().unwrap();", "*lock.lock().unwrap() += 1;");
        refuses(&handler, mended, &["Send", "MutexGuard", "await occurs here"]);
    }
}

#[test]
fn a_captured_cell() {
    for handler in handlers("let count = Cell::new(1u32);", "pause().await; keep(&count);") {
        let message = ["`Cell<u32>` cannot be shared between threads safely"];
        refuses(&handler, ("Cell::", "AtomicU32::"), &message);
    }
}

#[test]
fn a_payload_that_escapes_its_handler() {
    let task = "own.spawn(async move { keep(text) });";
    for handler in handlers("let own = ctx.clone();", task) {
        let mended = ("own.spawn", "let text = text.clone(); own.spawn");
        refuses(&handler, mended, &["borrowed data escapes"]);
    }
}

#[test]
fn a_payload_that_is_stored_by_reference() {
    let setup = "static LAST: Mutex<Option<&String>> = Mutex::new(None);";
    for handler in handlers(setup, "*LAST.lock().unwrap() = Some(&*text);") {
        refuses(&handler, ("&*text", "Box::leak(text.clone().into())"), &["'static"]);
    }
}

#[test]
fn a_next_that_escapes_its_middleware() {
    let [_, middleware] = handlers("let own = ctx.clone();", "own.spawn(async { keep(next) });");
    refuses(&middleware, ("keep(next)", ""), &["borrowed data escapes"]);
}

#[test]
fn h1_next_used_twice() {
    let [_, middleware] = handlers("", "next.run(text).await?; next.run(text).await");
    refuses(&middleware, ("next.run(text).await?;", ""), &["use of moved value: `next`"]);
}

#[test]
fn a_reference_as_a_services_argument() {
    let body = r#"#[service("names", version = "1.0.0")]
        trait Names { async fn add(&self, name: &str) -> Result<()>; }"#;
    refuses(body, ("&str", "String"), &["take a `String` or a `Vec`, not a reference"]);
}

#[test]
fn a_profile_that_aborts_on_panic() {
    let said = errors("", &["-Cpanic=abort"]).expect("it is refused");
    assert!(said.contains("remove `panic = \"abort\"` from the profile"), "{said}");
    assert_eq!(errors("", &["-Cpanic=unwind"]), None);
}
