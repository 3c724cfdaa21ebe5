use aalis_sdk::prelude::*;

use crate::cast::*;

async fn shelf(ctx: &Context) -> Vec<String> {
    ctx.collect(Shelf).await.iter().map(|piece| format!("{} {}", piece.key, piece.spec)).collect()
}

#[tokio::test]
async fn n1_the_key_is_the_context_id_and_a_local_id() -> Result<()> {
    let (host, _) = host().await;
    let ctx = host.fork("weather")?;
    ctx.contribute(Shelf, "today", "rain".into())?;
    assert_fails(ctx.contribute(Shelf, "", "".into()), &["not empty", "test:shelf"]);
    assert_fails(ctx.contribute(Shelf, "a/b", "".into()), &["\"a/b\"", "no `/`"]);
    assert_eq!(shelf(&host).await, ["weather/today rain"]);
    Ok(())
}

#[tokio::test]
async fn n2_the_same_key_replaces_and_the_old_handle_does_nothing() -> Result<()> {
    let (host, _) = host().await;
    let old = host.contribute(Shelf, "id", "old".into())?;
    let new = host.contribute(Shelf, "id", "new".into())?;
    assert_eq!(shelf(&host).await, ["root/id new"]);
    old.remove();
    assert_eq!(shelf(&host).await, ["root/id new"]);
    new.remove();
    assert_eq!(shelf(&host).await, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn n2_a_context_with_the_same_id_replaces_too() -> Result<()> {
    let (host, _) = host().await;
    let (first, second) = (host.fork("twin")?, host.fork("twin")?);
    first.contribute(Shelf, "id", "old".into())?;
    second.contribute(Shelf, "id", "new".into())?;
    first.dispose_async(None).await;
    assert_eq!(shelf(&host).await, ["twin/id new"]);
    Ok(())
}

#[tokio::test]
async fn n3_collect_is_a_snapshot_sorted_by_key() -> Result<()> {
    let (host, _) = host().await;
    let (b, a) = (host.fork("b")?, host.fork("a")?);
    for (ctx, id) in [(&b, "2"), (&a, "9"), (&b, "1")] {
        ctx.contribute(Shelf, id, "x".into())?;
    }
    let snapshot = host.collect(Shelf).await;
    b.dispose_async(None).await;
    assert_eq!(snapshot.iter().map(|piece| &piece.key).collect::<Vec<_>>(), ["a/9", "b/1", "b/2"]);
    assert_eq!(shelf(&host).await, ["a/9 x"]);
    Ok(())
}

#[tokio::test]
async fn n3_only_the_collector_runs_a_callback() -> Result<()> {
    point!(Builders: Callback<(), u32> = "test:builders");
    let (host, journal) = host().await;
    let build = host.callback(async move |(): ()| Ok((journal.note("built"), 7).1));
    host.contribute(Builders, "id", build)?;
    let pieces = host.collect(Builders).await;
    assert!(!journal.has("built"));
    assert_eq!(pieces[0].spec.call(()).await?, 7);
    Ok(())
}

#[tokio::test]
async fn n3_a_piece_that_does_not_fit_is_logged_and_left_out() -> Result<()> {
    point!(NumberShelf: u32 = "test:shelf");
    let (host, _) = host().await;
    host.fork("misfit")?.contribute(NumberShelf, "id", 1)?;
    host.contribute(Shelf, "id", "fits".into())?;
    assert_eq!(shelf(&host).await, ["root/id fits"]);
    assert_logged(&host, &["ERROR", "misfit/id", "does not fit"]);
    Ok(())
}
