//! What `derive(Direct)` lets cross by pointer. Each case declares one event name with a sender's
//! type and a listener's type, and the listener reports the address that it saw.

use std::collections::{BTreeMap, HashMap};

use aalis_fixtures::contract::Route::{self, Json, Pointer};
use aalis_sdk::prelude::*;
use aalis_sdk::{Event, Payload};

use crate::cast::host;

async fn route<S: Payload, L: Payload>(sent: Event<S>, heard: Event<L>, value: S) -> Route {
    let (host, journal) = host().await;
    host.on(heard, async move |payload| journal.note(format!("{:p}", std::ptr::from_ref(payload))));
    host.emit(sent, &value).await;
    let [address] = &journal.take()[..] else { panic!("the payload did not arrive") };
    if *address == format!("{:p}", &raw const value) { Pointer } else { Json }
}

/// The route of a `T`, where each side has its own items and names its type `T`.
macro_rules! route {
    ({ $($items:tt)* } $value:expr) => { route!({ $($items)* } { $($items)* } $value) };
    ({ $($sender:tt)* } { $($listener:tt)* } $value:expr) => {{
        let heard = {
            items! { $($listener)* }
            event!(Heard: T = "test:route");
            Heard
        };
        items! { $($sender)* }
        event!(Sent: T = "test:route");
        route(Sent, heard, $value).await
    }};
}

/// Derives what a payload needs for each item before a lone `;`.
macro_rules! items {
    () => {};
    (; $($rest:item)*) => { $($rest)* };
    ($item:item $($rest:tt)*) => {
        #[derive(Serialize, Deserialize, Direct)]
        $item
        items! { $($rest)* }
    };
}

#[tokio::test]
async fn one_definition_made_twice_crosses_by_pointer() {
    let route = route!({
        enum Kind { Plain, Tagged(String), Sized { width: u16 } }
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        struct T {
            kinds: Vec<Kind>,
            #[serde(default, skip_serializing_if = "Option::is_none")]
            pair: Option<Box<(u8, [f32; 2])>>,
            by_name: BTreeMap<String, u64>,
        }
    } T { kinds: vec![Kind::Sized { width: 1 }], pair: None, by_name: BTreeMap::new() });
    assert_eq!(route, Pointer);
}

#[tokio::test]
async fn another_field_order_type_or_count_goes_by_json() {
    let routes = [
        route!({ struct T { a: u32, b: u32 } } { struct T { b: u32, a: u32 } } T { a: 1, b: 2 }),
        route!({ struct T { a: u32 } } { struct T { a: i32 } } T { a: 1 }),
        route!({ struct T { a: u32, b: () } } { struct T { a: u32 } } T { a: 1, b: () }),
        route!({ struct T(Vec<u32>); } { struct T(Vec<u64>); } T(vec![1])),
        route!({ struct T { a: u8, b: u32 } } { #[repr(C)] struct T { a: u8, b: u32 } } T { a: 1, b: 2 }),
    ];
    assert_eq!(routes, [Json; 5]);
}

#[tokio::test]
async fn another_name_goes_by_json() {
    let routes = [
        route!({ struct T { a: Option<u8> } } { struct T { b: Option<u8> } } T { a: None }),
        route!({ struct A(u8); struct T(A); } { struct B(u8); struct T(B); } T(A(1))),
        route!({ struct T { a: Option<u8> } } { struct T { #[serde(rename = "b")] a: Option<u8> } } T { a: None }),
    ];
    assert_eq!(routes, [Json; 3]);
}

#[tokio::test]
async fn other_variants_or_discriminants_go_by_json() {
    let routes = [
        route!({ enum T { A, B } } { enum T { B, A } } T::A),
        route!({ enum T { A, B } } { enum T { A, B, C } } T::A),
        route!({ enum T { A = 1, B = 2 } } { enum T { A = 2, B = 1 } } T::A),
        route!({ enum T { A(u8), B } } { enum T { A(i8), B } } T::B),
    ];
    assert_eq!(routes, [Json; 4]);
}

#[tokio::test]
async fn a_type_with_drop_goes_by_json_and_so_does_what_contains_it() {
    let routes = [
        route!({ struct T(u8); ; impl Drop for T { fn drop(&mut self) {} } } T(1)),
        route!({ struct A(u8); struct T(Vec<A>); ; impl Drop for A { fn drop(&mut self) {} } } T(vec![])),
        route!({ struct A<X>(X); struct T(A<u8>); ; impl<X> Drop for A<X> { fn drop(&mut self) {} } } T(A(1))),
    ];
    assert_eq!(routes, [Json; 3]);
}

#[tokio::test]
async fn a_type_that_may_point_into_a_library_goes_by_json() {
    let routes = [
        route!({ struct T(HashMap<String, u8>); } T(HashMap::new())),
        route!({ struct T(Option<Vec<HashMap<String, u8>>>); } T(None)),
        route!({ struct T(std::borrow::Cow<'static, str>); } T("text".into())),
        route!({ struct T(Option<Callback<u8>>); } T(None)),
        route!({ ; #[derive(Serialize, Deserialize)] struct T(u8); } T(1)),
    ];
    assert_eq!(routes, [Json; 5]);
}

#[tokio::test]
async fn serde_attributes_that_skip_or_convert_go_by_json() {
    let routes = [
        route!({ struct T { a: u8, #[serde(skip)] _b: u8 } } T { a: 1, _b: 2 }),
        route!({ struct T { #[serde(skip_deserializing)] a: u8 } } T { a: 1 }),
        route!({ struct T { #[serde(default, skip_serializing_if = "Option::is_some")] a: Option<u8> } } T { a: None }),
        route!({ struct T { #[serde(with = "u8")] a: u8 } } T { a: 1 }),
        route!({ #[serde(from = "u8")] struct T(u8); ; impl From<u8> for T { fn from(n: u8) -> Self { T(n) } } } T(1)),
    ];
    assert_eq!(routes, [Json; 5]);
}

#[tokio::test]
async fn recursive_types_are_compared_all_the_way_round() {
    let same = route!({ struct A(Option<Box<T>>); struct T { a: Vec<A>, t: Vec<T> } } T { a: vec![], t: vec![] });
    assert_eq!(same, Pointer);
    let routes = [
        route!({ struct A(Vec<A>); struct T(Vec<A>); } { struct A(Vec<T>); struct T(Vec<A>); } T(vec![])),
        route!({ struct A(Vec<T>, HashMap<u8, u8>); struct T(Vec<A>); } T(vec![])),
    ];
    assert_eq!(routes, [Json; 2]);
}

#[tokio::test]
async fn a_generic_type_follows_its_arguments() {
    assert_eq!(route!({ struct A<X>(Vec<X>); ; type T = A<u8>; } A(vec![1])), Pointer);
    let routes = [
        route!({ struct A<X>(Vec<X>); ; type T = A<u8>; } { struct A<X>(Vec<X>); ; type T = A<i8>; } A(vec![1])),
        route!({ struct A<X>(X); ; type T = A<HashMap<u8, u8>>; } A(HashMap::new())),
    ];
    assert_eq!(routes, [Json; 2]);
}
