//! What the example plugins agree on: one service, one hook, one event and one point.

use aalis_sdk::prelude::*;

/// Greets people.
#[service("greeter")]
pub trait Greeter {
    async fn greet(&self, name: String) -> Result<String>;
}

hook! {
    /// Each HTTP request. A middleware that stops the run has answered it.
    pub HttpRequest: Exchange = "http:request";
}

event! {
    /// A request has been answered.
    pub HttpAnswered: Exchange = "http:answered";
}

point! {
    /// A line on the front page.
    pub FrontPage: Line = "http:front-page";
}

/// A request, and the answer that it has so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize, Direct)]
pub struct Exchange {
    pub path: String,
    pub status: u16,
    pub body: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Line {
    /// Called for each view of the page.
    pub text: Callback<(), String>,
}
