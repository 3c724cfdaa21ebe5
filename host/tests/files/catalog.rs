use std::sync::Arc;
use std::time::Instant;
use std::{fs, thread};

use aalis_abi::ABI_VERSION;
use aalis_host::builds::Build;
use aalis_host::catalog::{Catalog, Plan, plan};
use aalis_host::config::Config;
use serde_json::json;

use crate::libraries::{plugin, with_manifest};
use crate::site::{Site, assert_mentions};

struct Host {
    catalog: Catalog,
    config: Config,
    site: Site,
}

impl Host {
    fn new(config: &str) -> Self {
        let site = Site::new();
        Self { catalog: Catalog::new(site.store()), config: site.config(config), site }
    }

    fn put(&self, file: &str, name: &str, version: &str) {
        self.site.write(file, plugin(name, version));
    }

    /// The plan after one scan.
    fn glance(&mut self) -> Plan {
        let _ = self.catalog.scan(&self.config);
        plan(&self.config, &self.catalog)
    }

    /// The plan once every grace has run out.
    fn settle(&mut self) -> Plan {
        while let Some(again) = self.catalog.scan(&self.config) {
            thread::sleep(again.saturating_duration_since(Instant::now()));
        }
        plan(&self.config, &self.catalog)
    }
}

fn summary(plan: &Plan) -> Vec<String> {
    let lines = plan.instances.iter().map(|instance| match &instance.build {
        Some(build) => format!("{} {}", instance.id, build.manifest.version),
        None => format!("{} {}", instance.id, if instance.gone { "gone" } else { "kept" }),
    });
    lines.collect()
}

fn build(plan: &Plan) -> &Arc<Build> {
    plan.instances[0].build.as_ref().unwrap()
}

fn refusal(plan: &Plan, index: usize) -> &str {
    plan.instances[index].refusal.as_deref().unwrap()
}

fn is_clean(plan: &Plan) -> bool {
    plan.refusals.is_empty() && plan.instances.iter().all(|instance| instance.refusal.is_none())
}

#[test]
fn instances_come_in_the_configs_order_and_then_by_id() {
    let mut host = Host::new("[plugins.z]\nenabled = false\n[plugins.'b:fr']\nconfig.x = 1");
    for (file, name) in [("1", "z"), ("2", "b"), ("3", "a")] {
        host.put(&format!("plugins/{file}.lib"), name, "1.0.0");
    }
    for ignored in [".c.lib", "c.lib.tmp", "c.lib~", "c.d", "c.rlib", "deeper/c.lib"] {
        host.put(&format!("plugins/{ignored}"), "c", "1.0.0");
    }
    let plan = host.glance();
    assert_eq!(summary(&plan), ["z 1.0.0", "b:fr 1.0.0", "a 1.0.0", "b 1.0.0"]);
    assert!(is_clean(&plan) && !plan.instances[0].enabled && plan.instances[1].enabled);
    assert_eq!(plan.instances[1].config, json!({"x": 1}));
    assert_eq!(plan.instances[3].config, json!({}));
}

#[test]
fn the_same_bytes_are_the_same_build_when_rewritten_or_renamed() {
    let mut host = Host::new("");
    host.put("plugins/a.lib", "a", "1.0.0");
    let first = host.glance();
    host.put("plugins/a.lib", "a", "1.0.0");
    assert!(Arc::ptr_eq(build(&first), build(&host.glance())));
    host.site.rename("plugins/a.lib", "plugins/b.lib");
    for plan in [host.glance(), host.settle()] {
        assert!(Arc::ptr_eq(build(&first), build(&plan)) && is_clean(&plan));
    }
}

#[test]
fn a_settled_file_is_not_copied_again() {
    let site = Site::new();
    let store = site.store();
    let copies = store.path();
    let mut host = Host { catalog: Catalog::new(store), config: site.config(""), site };
    host.put("plugins/a.lib", "a", "1.0.0");
    host.put("plugins/b.lib", "b", "1.0.0");
    host.glance();
    // Waiting out one file's grace lets the other's stamp age.
    host.site.remove("plugins/b.lib");
    host.settle();
    fs::remove_dir_all(&copies).unwrap();
    fs::write(copies, "with this in the way, any copy fails").unwrap();
    assert!(is_clean(&host.glance()));
    host.put("plugins/a.lib", "a", "2.0.0");
    assert_mentions(refusal(&host.glance(), 0), &["`host.copy_dir`"]);
}

#[test]
fn rewrites_within_one_tick_of_the_file_clock_are_all_seen() {
    let mut host = Host::new("");
    for version in (10..40).map(|patch| format!("1.0.{patch}")) {
        host.put("plugins/a.lib", "a", &version);
        assert_eq!(summary(&host.glance()), [format!("a {version}")]);
    }
}

#[test]
fn the_last_good_build_stays_while_its_file_is_bad() {
    let mut host = Host::new("");
    host.put("plugins/a.lib", "a", "1.0.0");
    host.site.write("plugins/junk.lib", "");
    assert_mentions(&host.glance().refusals[0], &["junk.lib", "not a library"]);
    host.site.write("plugins/a.lib", &plugin("a", "2.0.0")[..2048]);
    let plan = host.settle();
    assert_eq!((summary(&plan), plan.refusals.len()), (vec!["a 1.0.0".into()], 1));
    assert_mentions(refusal(&plan, 0), &["a.lib", "incomplete"]);

    host.site.remove("plugins/junk.lib");
    host.put("plugins/a.lib", "a", "3.0.0");
    let plan = host.settle();
    assert!(summary(&plan) == ["a 3.0.0"] && is_clean(&plan));
}

#[test]
fn removing_and_writing_again_is_one_quiet_change() {
    let mut host = Host::new("");
    host.put("plugins/a.lib", "a", "1.0.0");
    host.glance();
    host.site.remove("plugins/a.lib");
    let absent = host.glance();
    host.site.write("plugins/a.lib", "");
    for plan in [absent, host.glance()] {
        assert!(summary(&plan) == ["a 1.0.0"] && is_clean(&plan));
    }
    host.put("plugins/a.lib", "a", "2.0.0");
    assert_eq!(summary(&host.glance()), ["a 2.0.0"]);
}

#[test]
fn a_removed_library_is_gone_after_the_grace() {
    let mut host = Host::new("[plugins.b]\n[plugins.c]\npath = 'c.lib'");
    for (file, name) in [("plugins/a.lib", "a"), ("plugins/b.lib", "b"), ("c.lib", "c")] {
        host.put(file, name, "1.0.0");
    }
    host.glance();
    fs::remove_dir_all(host.site.path("plugins")).unwrap();
    host.site.remove("c.lib");
    let plan = host.settle();
    assert_eq!(summary(&plan), ["b gone", "c gone"]);
    assert_mentions(refusal(&plan, 0), &["no library", "`b`"]);
    assert_mentions(refusal(&plan, 1), &["c.lib", "no such file"]);
    assert!(plan.refusals.is_empty());
}

#[test]
fn an_unreadable_folder_changes_nothing() {
    let mut host = Host::new("");
    host.put("plugins/a.lib", "a", "1.0.0");
    host.glance();
    host.site.rename("plugins", "aside");
    host.glance();
    host.site.write("plugins", "a file, which not even root can list");
    let plan = host.settle();
    assert_eq!(summary(&plan), ["a 1.0.0"]);
    assert_mentions(&plan.refusals[0], &["plugins", "cannot be read"]);
}

#[test]
fn of_two_files_with_one_name_the_one_in_force_stays() {
    let mut host = Host::new("");
    host.put("plugins/m.lib", "a", "1.0.0");
    host.put("plugins/z.lib", "a", "9.0.0");
    let cold = host.glance();
    assert_eq!(summary(&cold), ["a 1.0.0"]);
    assert_mentions(&cold.refusals[0], &["z.lib: two files", "m.lib"]);

    host.put("plugins/b.lib", "a", "5.0.0");
    assert_eq!(summary(&host.glance()), ["a 1.0.0"]);
    host.site.remove("plugins/m.lib");
    assert_eq!(summary(&host.glance()), ["a 1.0.0"]);
    host.put("plugins/m.lib", "a", "2.0.0");
    assert_eq!(summary(&host.glance()), ["a 2.0.0"]);
    host.site.remove("plugins/m.lib");
    assert_eq!(summary(&host.settle()), ["a 5.0.0"]);
}

#[test]
fn a_path_picks_the_file_for_an_instance_and_its_siblings() {
    let mut host = Host::new(
        "[plugins]\n'a:next'.path = 'plugins/0.lib'\nb.path = 'b.lib'\n'b:fr' = {}\n\
         'c:only'.path = 'c.lib'",
    );
    host.put("plugins/0.lib", "a", "2.0.0");
    host.put("plugins/a.lib", "a", "1.0.0");
    host.put("b.lib", "b", "3.0.0");
    host.put("c.lib", "c", "4.0.0");
    let plan = host.glance();
    let expected = ["a:next 2.0.0", "b 3.0.0", "b:fr 3.0.0", "c:only 4.0.0", "a 1.0.0"];
    assert_eq!(summary(&plan), expected);
    assert!(is_clean(&plan));
}

#[test]
fn a_build_that_does_not_fit_its_entry_leaves_the_running_one_alone() {
    let mut host = Host::new("");
    let manifest = json!({"abi": ABI_VERSION, "name": "a", "version": "1.0.0"});
    host.site.write("plugins/a.lib", with_manifest(&manifest.to_string()));
    let (sha256, other) = (build(&host.glance()).sha256.clone(), "0".repeat(64));
    let cases: [(&str, &[&str]); 5] = [
        ("a.version = '^2'", &["a.lib", "1.0.0", "^2"]),
        (&format!("a.sha256 = '{other}'"), &["a.lib", &sha256, &other]),
        ("a.path = 'typo.lib'", &["typo.lib", "no such file"]),
        ("b.path = 'plugins/a.lib'", &["a.lib", "`a`, and not `b`"]),
        ("'a:fr' = {}", &["not reusable"]),
    ];
    for (entry, parts) in cases {
        host.config = host.site.config(&format!("[plugins]\n{entry}"));
        let plan = host.glance();
        assert!(summary(&plan)[0].ends_with("kept"));
        assert_mentions(refusal(&plan, 0), parts);
    }
    host.config = host.site.config(&format!("[plugins.a]\nversion = '1'\nsha256 = '{sha256}'"));
    assert_eq!(summary(&host.glance()), ["a 1.0.0"]);
}

#[test]
#[cfg(unix)]
fn a_swapped_link_and_mended_permissions_are_noticed() {
    let mut host = Host::new("");
    host.put("one/a.lib", "a", "1.0.0");
    host.put("two/a.lib", "a", "2.0.0");
    host.site.symlink("../one/a.lib", "plugins/a.lib");
    assert_eq!(summary(&host.glance()), ["a 1.0.0"]);
    host.site.chmod("two", 0o777);
    host.site.symlink("../two/a.lib", "plugins/a.lib");
    assert_mentions(refusal(&host.glance(), 0), &["any user may write"]);
    host.site.chmod("two", 0o755);
    assert_eq!(summary(&host.glance()), ["a 2.0.0"]);
}
