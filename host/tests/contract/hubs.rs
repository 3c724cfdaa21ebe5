use std::sync::Arc;

use aalis_sdk::Entries;
use aalis_sdk::prelude::*;

use crate::cast::*;

#[service("menu", version = "1.0.0", hub = u32)]
trait Menu {}

#[derive(Clone, Default)]
struct Card(Arc<Entries<u32>>);

impl Menu for Card {
    fn entries(&self) -> &Entries<u32> {
        &self.0
    }
}

impl Card {
    fn provided(ctx: &Context, priority: i32) -> Self {
        let card = Self::default();
        ctx.provide_with(Menu, card.clone(), ProviderOptions { priority, ..Default::default() });
        card
    }

    fn lines(&self) -> Vec<String> {
        self.0.all().iter().map(|e| format!("{} {} {}", e.owner, e.name, e.value)).collect()
    }
}

#[tokio::test]
async fn s7_entries_wait_for_the_hub_follow_its_winner_and_go_with_their_context() -> Result<()> {
    let (host, _) = host().await;
    let cook = host.fork("cook")?;
    cook.register_with(Menu, "soup", 3);
    host.register_with(Menu, "tea", 1);
    let first = Card::provided(&host, 0);
    host.settle().await;
    assert_eq!(first.lines(), ["cook soup 3", "root tea 1"]);

    let second = Card::provided(&host, 1);
    host.settle().await;
    assert_eq!(first.lines(), [""; 0]);
    assert_eq!(second.lines(), ["cook soup 3", "root tea 1"]);

    cook.dispose_async(None).await;
    assert_eq!(second.lines(), ["root tea 1"]);
    Ok(())
}

#[tokio::test]
async fn s7_a_hub_that_goes_is_left_without_complaint() -> Result<()> {
    let (host, _) = host().await;
    let hub = host.fork("hub")?;
    Card::provided(&hub, 0);
    host.register_with(Menu, "tea", 1);
    host.settle().await;
    hub.dispose_async(None).await;
    let next = Card::provided(&host, 0);
    host.settle().await;
    assert_eq!(next.lines(), ["root tea 1"]);
    assert!(!is_logged(&host, &["WARN"]));
    Ok(())
}

#[tokio::test]
async fn s7_an_old_handle_never_removes_a_newer_entry() -> Result<()> {
    let (host, _) = host().await;
    let (card, twin) = (Card::provided(&host, 0), host.fork("root")?);
    let old = host.register_with(Menu, "soup", 1);
    twin.register_with(Menu, "soup", 2);
    host.settle().await;
    host.register_with(Menu, "soup", 3);
    host.settle().await;
    old.remove();
    twin.dispose_async(None).await;
    host.settle().await;
    assert_eq!(card.lines(), ["root soup 3"]);
    assert_eq!(card.0.layers("soup").len(), 1);
    Ok(())
}

#[tokio::test]
async fn s7_the_newest_entry_of_a_name_counts_in_whatever_order_they_arrive() -> Result<()> {
    /// Takes the lower prices in slowly.
    struct Slow(Card);
    impl Menu for Slow {
        fn entries(&self) -> &Entries<u32> {
            self.0.entries()
        }

        async fn hub_add(&self, entry: aalis_sdk::HubEntry<u32>) -> Result<()> {
            if entry.value == 1 {
                crate::journal::linger().await;
            }
            self.0.hub_add(entry).await
        }
    }

    let (host, _) = host().await;
    host.register_with(Menu, "soup", 1);
    let newer = host.register_with(Menu, "soup", 2);
    let card = Card::default();
    host.provide(Menu, Slow(card.clone()));
    host.settle().await;
    assert_eq!(card.lines(), ["root soup 2"]);
    newer.remove();
    host.settle().await;
    assert_eq!(card.lines(), ["root soup 1"]);
    Ok(())
}
