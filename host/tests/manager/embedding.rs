//! A program that has the host as a library.

use std::process::Command;

#[test]
fn the_example_mixes_a_linked_plugin_with_a_loaded_one() {
    let (program, greeter) = (aalis_rig::program("embed"), aalis_rig::example_plugin("greeter"));
    let output = Command::new(program).arg(greeter).output().expect("it runs");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let printed = String::from_utf8_lossy(&output.stdout);
    let lines: Vec<_> = printed.lines().collect();
    assert_eq!(lines, ["Hello, Ada!", "Goodbye, Grace!", "Goodbye, all!"]);
}
