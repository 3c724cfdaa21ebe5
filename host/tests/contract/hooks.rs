use aalis_sdk::prelude::*;
use aalis_sdk::{Fault, FaultKind, Registration};

use crate::cast::*;
use crate::journal::linger;

/// A middleware that appends `name` on the way in, and in capitals on the way out.
fn layer(ctx: &Context, name: &'static str) -> Registration {
    ctx.middleware(Pass, async move |text, next| -> Result<()> {
        text.push_str(name);
        next.run(text).await?;
        Ok(text.push_str(&name.to_uppercase()))
    })
}

/// Runs the hook with a default action that appends `*`.
async fn run(ctx: &Context) -> (Result<bool>, String) {
    let mut text = String::new();
    (ctx.run_hook_with(Pass, &mut text, async |text: &mut String| text.push('*')).await, text)
}

#[tokio::test]
async fn h1_middleware_is_an_onion_around_the_default_action() -> Result<()> {
    let (host, _) = host().await;
    assert_eq!(run(&host).await.1, "*");
    let (older, newer) = (host.fork("older")?, host.fork("newer")?);
    layer(&newer, "a");
    older.middleware(Pass, async |text, next| {
        linger().await;
        next.run(text).await
    });
    layer(&older, "b");
    let (reached, text) = run(&host).await;
    assert_eq!((reached?, &*text), (true, "ab*BA"));
    assert_eq!(host.pass(Pass, "".into()).await?.as_deref(), Some("abBA"));
    Ok(())
}

#[tokio::test]
async fn h2_not_calling_next_stops_the_run() -> Result<()> {
    let (host, _) = host().await;
    layer(&host, "a");
    host.middleware(Pass, async |text, _| text.push('|'));
    layer(&host, "b");
    let (reached, text) = run(&host).await;
    assert_eq!((reached?, &*text), (false, "a|A"));
    Ok(())
}

#[tokio::test]
async fn h3_an_error_or_a_panic_travels_out_to_the_caller() -> Result<()> {
    for kind in [FaultKind::Failed, FaultKind::Panicked] {
        let (host, journal) = host().await;
        host.middleware(Pass, async move |text, next| {
            next.run(text).await.inspect_err(|_| journal.note("outer saw it"))
        });
        host.fork("culprit")?.middleware(Pass, async move |_, _| match kind {
            FaultKind::Failed => fail("no luck"),
            _ => Ok(explode("no luck")),
        });
        layer(&host, "b");
        let (result, text) = run(&host).await;
        assert_eq!(result.as_ref().unwrap_err().downcast_ref().map(Fault::kind), Some(kind));
        assert_fails(result, &["no luck", if kind == FaultKind::Failed { "" } else { "culprit" }]);
        assert_eq!((journal.take(), text), (vec!["outer saw it".into()], "".into()));
    }
    Ok(())
}

#[tokio::test]
async fn h3_outer_middleware_may_handle_the_default_actions_error() -> Result<()> {
    let (host, _) = host().await;
    let mut text = String::new();
    let action = async |_: &mut String| fail("no luck");
    assert_fails(host.run_hook_with(Pass, &mut text, action).await, &["no luck"]);
    host.middleware(Pass, async |text, next| {
        if let Err(error) = next.run(text).await {
            *text = format!("caught: {error}");
        }
    });
    assert!(host.run_hook_with(Pass, &mut text, action).await?);
    assert_eq!(text, "caught: no luck");
    Ok(())
}

#[tokio::test]
async fn h3_outer_middleware_does_not_add_its_name_to_an_error() -> Result<()> {
    let (host, _) = host().await;
    host.provide(Name, Named("a"));
    let root = Context::clone(&host);
    layer(&host.fork("bystander")?, "a");
    host.middleware(Pass, async move |_, _| {
        root.call_json("name", "missing", serde_json::json!({})).await.map(drop)
    });
    let message = run(&host).await.0.unwrap_err().to_string();
    assert_eq!(message, "the service `name` of root does not support the method `missing`");
    Ok(())
}

#[tokio::test]
async fn h4_a_run_keeps_its_chain_less_what_is_removed() -> Result<()> {
    let (host, journal) = host().await;
    let passed = layer(&host, "a");
    host.middleware(Pass, async move |text, next| {
        journal.wait("go").await;
        next.run(text).await
    });
    let removed = layer(&host, "b");
    layer(&host, "c");
    let ((reached, text), ()) = tokio::join!(biased; run(&host), async {
        passed.remove();
        removed.remove();
        layer(&host, "d");
        journal.note("go");
    });
    assert_eq!((reached?, &*text), (true, "ac*CA"));
    assert_eq!(run(&host).await.1, "cd*DC");
    Ok(())
}

#[tokio::test]
async fn h5_a_caller_may_ask_who_stopped_the_run() -> Result<()> {
    let (host, _) = host().await;
    layer(&host.fork("bystander")?, "a");
    assert!(host.pass(Pass.warn_on_stop(), "".into()).await?.is_some());
    host.fork("censor")?.middleware(Pass, async |_, _| linger().await);
    assert!(host.pass(Pass, "".into()).await?.is_none());
    assert!(!is_logged(&host, &["WARN"]));

    assert!(host.pass(Pass.warn_on_stop(), "".into()).await?.is_none());
    assert_logged(&host, &["WARN", "censor", "test:pass", "stopped the run"]);
    assert!(!is_logged(&host, &["bystander"]));
    Ok(())
}
