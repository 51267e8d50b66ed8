//! Which changes make a run dirty.

use std::os::unix::fs::symlink;

use super::Tree;

#[test]
fn only_what_the_run_reads_makes_it_dirty() {
    let tree = Tree::new();
    for name in ["README.md", "version.h", "k.cu", "k.cu.old"] {
        tree.write(name, "");
    }
    tree.write(".gitignore", "generated.h");
    tree.commit();
    for name in ["README.md", "version.h", "k.cu.old", "notes", "generated.h"] {
        tree.write(name, "changed");
    }
    let inputs = tree.inputs(&["a.toml", "k.cu", "generated.h"]);
    assert_eq!(tree.uncommitted(&inputs), None);
    assert_eq!(tree.uncommitted(&tree.inputs(&["notes"])).unwrap(), "notes");

    tree.write("k.cu", "changed");
    assert_eq!(tree.uncommitted(&inputs).unwrap(), "k.cu");
    tree.git("add k.cu");
    assert_eq!(tree.uncommitted(&inputs).unwrap(), "k.cu");
}

#[test]
fn a_deleted_header_and_a_link_that_leads_elsewhere_make_a_run_dirty() {
    let tree = Tree::new();
    tree.write("k.cu", "#if __has_include(\"tuning/tile.h\")\n#endif");
    for name in ["tuning/tile.h", "unused.h", "fast.h", "slow.h"] {
        tree.write(name, "");
    }
    symlink("fast.h", tree.top.join("chosen.h")).unwrap();
    tree.commit();
    let mut inputs = tree.inputs(&["k.cu", "slow.h"]);
    inputs.cuda_sources = inputs.files.clone();

    tree.git("rm unused.h");
    assert_eq!(tree.uncommitted(&inputs), None);
    tree.git("rm tuning/tile.h");
    assert_eq!(tree.uncommitted(&inputs).unwrap(), "tuning/tile.h");

    tree.git("reset --hard");
    tree.git("rm chosen.h");
    symlink("slow.h", tree.top.join("chosen.h")).unwrap();
    assert_eq!(tree.uncommitted(&inputs).unwrap(), "chosen.h");
}

#[test]
fn where_the_headers_are_unknown_all_but_prose_makes_a_run_dirty() {
    let tree = Tree::new();
    tree.write("README.md", "");
    tree.write("table.txt", "");
    tree.commit();
    let mut inputs = tree.inputs(&["a.toml"]);
    inputs.has_unknown_headers = true;

    tree.write("README.md", "changed");
    tree.write("results.json", "");
    assert_eq!(tree.uncommitted(&inputs), None);
    tree.write("include/new.cuh", "");
    assert_eq!(tree.uncommitted(&inputs).unwrap(), "include/new.cuh");
    tree.write("table.txt", "changed");
    assert_eq!(tree.uncommitted(&inputs).unwrap(), "table.txt");
}

#[test]
fn a_submodule_counts_with_its_commit_and_with_the_files_that_are_read() {
    let library = Tree::new();
    library.write("used.h", "");
    library.write("other.h", "");
    library.commit();
    let tree = Tree::new();
    tree.git(&format!("submodule add {} program/lib", library.url()));
    tree.write("program/Makefile", "");
    tree.commit();
    let kernel = tree.inputs(&["program/lib/used.h"]);
    let mut program = tree.inputs(&["program/Makefile", "program/lib/used.h"]);
    program.folders.push(tree.top.join("program"));

    tree.write("program/not-sent.log", "");
    assert_eq!(tree.uncommitted(&program), None);
    tree.git("-C program/lib rm other.h");
    assert_eq!(tree.uncommitted(&kernel), None);
    assert_eq!(tree.uncommitted(&program).unwrap(), "program/lib/other.h");

    tree.write("program/lib/new.h", "");
    let with_new = tree.inputs(&["program/lib/new.h"]);
    assert_eq!(tree.uncommitted(&with_new).unwrap(), "program/lib/new.h");
    tree.write("program/lib/used.h", "changed");
    assert_eq!(tree.uncommitted(&kernel).unwrap(), "program/lib/used.h");

    tree.git("-C program/lib commit --all -m change");
    assert_eq!(tree.uncommitted(&kernel).unwrap(), "program/lib");
    assert_eq!(tree.uncommitted(&tree.inputs(&["a.toml"])), None);
}

#[test]
fn a_clone_inside_the_checkout_is_untracked_unless_it_is_ignored() {
    let tree = Tree::new();
    let library = Tree::new();
    tree.git(&format!("clone {} vendor", library.url()));
    let inputs = tree.inputs(&["vendor/a.toml"]);
    assert_eq!(tree.uncommitted(&inputs).unwrap(), "vendor");

    tree.write(".gitignore", "vendor");
    tree.write("vendor/a.toml", "patched");
    assert_eq!(tree.uncommitted(&inputs), None);
}
