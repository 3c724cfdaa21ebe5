use aalis_sdk::prelude::*;
use aalis_sdk::{Fault, FaultKind, Service};
use futures_util::{StreamExt, stream};
use serde_json::json;

use crate::cast::*;
use crate::journal::{Trace, in_time};

/// Asserts the order of the providers, and that the first is the one that answers.
async fn assert_ranking(ctx: &Context, ids: &[&str]) {
    let providers = ctx.get_all_services(Name);
    assert_eq!(providers.iter().map(|provider| provider.id()).collect::<Vec<_>>(), ids);
    assert_eq!(ctx.require(Name).unwrap().name().await.unwrap(), ids[0]);
}

#[tokio::test]
async fn s1_the_winner_is_the_preferred_then_the_highest_then_the_earliest() {
    let (host, _) = host().await;
    offer(&host, "low", -1);
    let early = offer(&host, "early", 0);
    offer(&host, "late", 0);
    assert_ranking(&host, &["early", "late", "low"]).await;
    let high = offer(&host, "high", 5);
    assert_ranking(&host, &["high", "early", "late", "low"]).await;
    high.remove();
    early.remove();
    assert_ranking(&host, &["late", "low"]).await;
    host.prefer_service("name", "low");
    assert_ranking(&host, &["low", "late"]).await;
}

#[tokio::test]
async fn s1_one_context_may_provide_several_entries() -> Result<()> {
    let (host, _) = host().await;
    offer(&host, "llm-proxy", 9);
    let ctx = host.fork("llm")?;
    for (id, entry_id, label) in [("llm/small", "small", "Small"), ("llm/large", "large", "")] {
        ctx.provide_with(Name, Named(id), ProviderOptions { entry_id, label, priority: 0 });
    }
    let providers = host.get_all_services(Name);
    let labels: Vec<_> = providers.iter().map(|provider| provider.label()).collect();
    assert_eq!(labels, [None, Some("Small"), None]);
    host.prefer_service("name", "llm/large");
    assert_ranking(&host, &["llm/large", "llm-proxy", "llm/small"]).await;
    host.prefer_service("name", "llm");
    assert_ranking(&host, &["llm/small", "llm/large", "llm-proxy"]).await;
    Ok(())
}

#[tokio::test]
async fn s2_lookups_answer_for_this_moment_and_by_name_alone() -> Result<()> {
    const NICKNAME: Service<NameClient> = Name.named("nickname");
    let (host, _) = host().await;
    assert!(host.get_service(Name).is_none() && host.get_all_services(Name).is_empty());
    assert_fails(host.require(Name), &["nothing provides `name`"]);

    let first = offer(&host, "first", 0);
    let held = host.require(Name)?;
    let second = offer(&host, "second", 1);
    assert_eq!((held.name().await?, host.require(Name)?.id()), ("first".into(), "second"));
    assert_eq!(host.call_json("name", "name", json!({})).await?, "second");
    assert!(host.get_service(NICKNAME).is_none());
    assert_eq!(host.get_service_names(), ["app", "name", "plugins"]);

    first.remove();
    second.remove();
    assert!(host.get_service(Name).is_none());
    assert_eq!(host.get_service_names(), ["app", "plugins"]);
    Ok(())
}

#[tokio::test]
async fn s2_any_number_of_providers_is_listed() {
    let (host, _) = host().await;
    (0..40).for_each(|priority| _ = offer(&host, "one of many", priority));
    assert_eq!(host.get_all_services(Name).len(), 40);
}

#[tokio::test]
async fn s3_a_preference_is_global_and_may_come_first() -> Result<()> {
    let (host, _) = host().await;
    let chooser = host.fork("chooser")?;
    chooser.prefer_service("name", "chosen");
    chooser.dispose_async(None).await;
    offer(&host, "strong", 9);
    assert_ranking(&host, &["strong"]).await;
    offer(&host, "chosen", 0);
    assert_ranking(&host.fork("other")?, &["chosen", "strong"]).await;
    host.unprefer_service("name");
    assert_ranking(&host, &["strong", "chosen"]).await;
    Ok(())
}

#[tokio::test]
async fn s5_disposal_drops_what_others_still_have_handles_to() -> Result<()> {
    struct Traced(#[expect(dead_code, reason = "only dropped")] Trace);
    impl Name for Traced {
        async fn name(&self) -> Result<String> {
            Ok(String::new())
        }
    }

    let (host, journal) = host().await;
    let ctx = host.fork("root")?;
    ctx.provide(Name, Traced(journal.on_drop("service")));
    let (in_callback, in_stream) = (journal.on_drop("callback"), journal.on_drop("stream"));
    let callback = ctx.callback(async move |(): ()| Ok(_ = &in_callback));
    let mut stream = ctx.stream(stream::repeat(()).map(move |()| Ok(_ = &in_stream)));
    let service = host.require(Name)?;

    ctx.dispose();
    in_time(ctx.dispose_async(None)).await;
    assert!(["callback", "service", "stream"].iter().all(|dropped| journal.has(dropped)));
    let item = stream.next().await.context("it ended quietly")?;
    for result in [service.name().await.map(drop), callback.call(()).await, item] {
        let kind = result.as_ref().unwrap_err().downcast_ref().map(Fault::kind);
        assert_eq!(kind, Some(FaultKind::Gone));
        assert_fails(result, &["of root is gone"]);
    }
    Ok(())
}

#[tokio::test]
async fn s5_a_callback_goes_with_its_last_handle() -> Result<()> {
    let (host, journal) = host().await;
    let trace = journal.on_drop("dropped");
    let callback = host.callback(async move |(): ()| Ok(_ = &trace));
    let copy: Callback<()> = serde_json::from_value(serde_json::to_value(&callback)?)?;
    drop(callback);
    copy.call(()).await?;
    assert!(!journal.has("dropped"));
    drop(copy);
    journal.wait("dropped").await;
    Ok(())
}

#[tokio::test]
async fn s6_only_compatible_versions_are_offered() {
    let cases = [
        ("1.0.0", "1.4.2", true),
        ("1.4.2", "1.0.0", true),
        ("1.0.0", "2.0.0", false),
        ("1.0.0", "10.0.0", false),
        ("0.3.0", "0.3.9", true),
        ("0.3.0", "0.4.0", false),
        ("0.0.1", "0.0.2", false),
    ];
    for (provided, wanted, is_offered) in cases {
        let (host, journal) = host().await;
        let [provided_as, wanted_as] =
            [provided, wanted].map(|version| Service::<NameClient>::new("name", version));
        host.provide(provided_as, Named("a"));
        host.when_service(wanted_as, async move |_| Ok(journal.note("attached")));
        host.settle().await;
        let offered = [
            host.get_service(wanted_as).is_some(),
            host.get_all_services(wanted_as).len() == 1,
            journal.has("attached"),
        ];
        assert_eq!(offered, [is_offered; 3], "{provided} for {wanted}");
        if !is_offered {
            assert_fails(host.require(wanted_as), &[wanted, "incompatible", "root"]);
        }
    }
}
