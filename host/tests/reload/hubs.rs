//! Hubs, when a plugin with entries is swapped and when the hub is.

use aalis_sdk::Entries;
use aalis_sdk::prelude::*;
use futures_util::FutureExt;

use crate::script::Script;
use crate::stage::{Stage, waiting};

type Tool = Callback<(), u32>;

#[service("tools", hub = Tool)]
trait Tools {
    async fn run(&self, name: String) -> Result<u32>;
    async fn owners(&self) -> Result<Vec<String>>;
}

struct Toolbox(Entries<Tool>, Script);

impl Tools for Toolbox {
    fn entries(&self) -> &Entries<Tool> {
        &self.0
    }

    async fn run(&self, name: String) -> Result<u32> {
        let call = |entry: std::sync::Arc<aalis_sdk::HubEntry<Tool>>| async move {
            self.1.step("found").await;
            entry.value.call(()).await
        };
        self.0.call(&name, call).await
    }

    async fn owners(&self) -> Result<Vec<String>> {
        Ok(self.0.layers("tool").iter().map(|entry| entry.owner.clone()).collect())
    }
}

fn hub(stage: &Stage) -> Plugin {
    let script = stage.script.clone();
    let hub = Plugin::new("hub", async move |ctx| {
        script.step("apply hub").await;
        ctx.provide(Tools, Toolbox(Entries::default(), script.clone()));
    });
    hub.provides(Tools)
}

fn owner(stage: &Stage, version: u32) -> Plugin {
    stage.build("worker", version, move |ctx, script| async move {
        let tool = ctx.callback(async move |()| {
            script.step(format!("tool {version}")).await;
            Ok(version)
        });
        Ok(drop(ctx.register_with(Tools, "tool", tool)))
    })
}

async fn stage_with_tool() -> (Stage, ToolsClient) {
    let stage = Stage::empty().await;
    stage.run(hub(&stage)).await;
    stage.run(owner(&stage, 1)).await;
    let tools = stage.require(Tools).unwrap();
    (stage, tools)
}

#[tokio::test]
async fn r3_calls_to_a_hub_with_the_instances_entries_wait() -> Result<()> {
    for step in ["dispose 1", "apply 2"] {
        let (stage, tools) = stage_with_tool().await;
        stage.swap_until(owner(&stage, 2), step).await;
        let (run, owners) = (waiting(tools.run("tool".into())), waiting(tools.owners()));
        stage.resume(step).await;
        assert_eq!((run.await?, owners.await?), (2, vec!["worker".into()]));
    }
    Ok(())
}

#[tokio::test]
async fn r3_a_hub_without_the_instances_entries_is_not_held() -> Result<()> {
    let stage = Stage::new().await;
    stage.run(hub(&stage)).await;
    stage.swap_until(stage.worker(2), "apply 2").await;
    assert_eq!(stage.require(Tools)?.owners().now_or_never().unwrap()?, [""; 0]);
    Ok(stage.resume("apply 2").await)
}

#[tokio::test]
async fn r3_a_hub_serves_others_while_the_instance_only_drains() -> Result<()> {
    let (stage, tools) = stage_with_tool().await;
    stage.script.hold("tool 1");
    let running = waiting(tools.run("tool".into()));
    stage.begin(owner(&stage, 2));
    stage.draining().await;
    assert_eq!(tools.owners().now_or_never().expect("it is not held")?, ["worker"]);
    stage.script.release("tool 1");
    assert_eq!(running.await?, 1);
    stage.settle().await;
    assert_eq!(tools.run("tool".into()).await?, 2);
    Ok(())
}

#[tokio::test]
async fn r3_a_hub_call_that_found_the_old_entry_runs_the_new_one() -> Result<()> {
    let (stage, tools) = stage_with_tool().await;
    stage.script.hold("found");
    let mut run = waiting(tools.run("tool".into()));
    stage.swap_until(owner(&stage, 2), "apply 2").await;
    stage.script.release("found");
    assert!(run.as_mut().now_or_never().is_none());
    stage.resume("apply 2").await;
    assert_eq!(run.await?, 2);
    Ok(())
}

#[tokio::test]
async fn r7_a_reloaded_hub_has_its_entries_again_before_any_call() -> Result<()> {
    let (stage, tools) = stage_with_tool().await;
    stage.swap_until(hub(&stage), "apply hub").await;
    let run = waiting(tools.run("tool".into()));
    stage.script.release("apply hub");
    assert_eq!(run.await?, 1);
    stage.settle().await;
    assert_eq!(tools.owners().await?, ["worker"]);
    assert_eq!(stage.status("worker").generation, 1);
    assert!(!stage.logs().contains("WARN"));
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn r3_no_hub_call_fails_while_hub_and_owner_are_swapped_in_turn() -> Result<()> {
    const LAST: u32 = 100;
    let (stage, tools) = stage_with_tool().await;
    let callers = [(); 2].map(|()| {
        tokio::spawn(async move {
            while tools.run("tool".into()).await? < LAST {
                tokio::task::yield_now().await;
            }
            Result::<()>::Ok(())
        })
    });
    for version in 2..=LAST {
        stage.run(hub(&stage)).await;
        stage.run(owner(&stage, version)).await;
    }
    for caller in callers {
        caller.await??;
    }
    Ok(())
}
