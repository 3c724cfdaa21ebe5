use aalis_sdk::prelude::*;

use crate::cast::*;
use crate::journal::{Journal, linger};

#[tokio::test]
async fn c5_a_module_is_an_untracked_child_with_its_own_config() -> Result<()> {
    let (host, journal) = host().await;
    let module = Plugin::with_config("part", async move |ctx: Context, size: u32| {
        journal.note(format!("{} {size}", ctx.id()));
        journal.on_dispose(&ctx, "cleanup");
    });
    let (module, parent) = (module.requires(Name), host.fork("parent")?);
    for size in 1..=3 {
        parent.use_module(module.clone(), size).await?;
    }
    assert_eq!(journal.take(), ["parent#part 1", "parent#part~2 2", "parent#part~3 3"]);
    assert_eq!(host.app().status().plugins, []);
    parent.dispose_async(None).await;
    assert_eq!(journal.take(), ["cleanup"; 3]);
    Ok(())
}

#[tokio::test]
async fn c5_a_module_may_be_given_no_config() -> Result<()> {
    #[derive(Deserialize)]
    struct Settings {
        size: Option<u32>,
    }

    let (host, journal) = host().await;
    let module = Plugin::with_config("part", async move |_, settings: Settings| {
        journal.note(format!("{:?}", settings.size));
    });
    host.use_module(module, ()).await?;
    Ok(assert_eq!(journal.take(), ["None"]))
}

fn slow_to_stop(journal: Journal) -> Plugin {
    Plugin::new("part", async move |ctx: Context| {
        ctx.on_dispose("slow", async move || journal.wait("go").await);
    })
}

#[tokio::test]
async fn c5_dispose_async_frees_the_name_when_teardown_has_ended() -> Result<()> {
    let (host, journal) = host().await;
    let first = host.use_module(slow_to_stop(journal), ()).await?;
    let (_, second) = tokio::join!(biased; first.dispose_async(None), async {
        linger().await;
        let second = host.use_module(slow_to_stop(journal), ()).await;
        journal.note("go");
        second
    });
    assert_eq!(second?.id(), "root#part~2");
    assert_eq!(host.use_module(slow_to_stop(journal), ()).await?.id(), "root#part");
    Ok(())
}

#[tokio::test]
async fn c5_dispose_frees_the_name_at_once() -> Result<()> {
    let (host, journal) = host().await;
    let first = host.use_module(slow_to_stop(journal), ()).await?;
    first.dispose();
    assert_eq!(host.use_module(slow_to_stop(journal), ()).await?.id(), "root#part");
    journal.note("go");
    first.dispose_async(None).await;
    assert_eq!(host.use_module(slow_to_stop(journal), ()).await?.id(), "root#part~2");
    Ok(())
}

#[tokio::test]
async fn c5_a_module_that_fails_leaves_nothing() -> Result<()> {
    let (host, journal) = host().await;
    let module = Plugin::with_config("part", async move |ctx: Context, panics: bool| {
        register_all(&ctx, journal, "a");
        journal.on_dispose(&ctx, "cleanup");
        if panics { Ok(explode("no luck")) } else { fail("no luck") }
    });
    for panics in [false, true] {
        assert_fails(host.use_module(module.clone(), panics).await, &["no luck"]);
        assert_eq!(journal.take(), ["cleanup"]);
        assert_reaches(&host, journal, &[]).await;
    }
    assert_fails(host.use_module(module, "not a flag").await, &["config is invalid"]);
    assert_eq!(host.use_module(Plugin::new("part", async |_| ()), ()).await?.id(), "root#part");
    Ok(())
}
