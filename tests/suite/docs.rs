//! The reference pages agree with the code.

use crate::support::*;
use clmux_config::settings;

#[test]
fn the_page_of_variables_has_exactly_the_declared_ones() {
    let page = std::fs::read_to_string(project_file("docs/variables.md")).unwrap();
    let rows: Vec<&str> = page
        .lines()
        .take_while(|line| !line.starts_with("## At build time"))
        .filter(|line| line.starts_with("| `"))
        .collect();
    let wanted: Vec<String> = settings::ALL
        .iter()
        .map(|setting| format!("| `{}` | {} | {} |", setting.name, setting.values, setting.help))
        .collect();
    assert_eq!(rows, wanted);
}

#[test]
fn every_link_between_pages_leads_somewhere() {
    let pages = std::fs::read_dir(project_file("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .chain([project_file("README.md")]);
    let mut links = 0;
    for page in pages.filter(|page| page.extension().is_some_and(|extension| extension == "md")) {
        let text = std::fs::read_to_string(&page).unwrap();
        for target in text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split([')', '#']).next())
            .filter(|target| !target.contains("://"))
        {
            assert!(page.parent().unwrap().join(target).exists(), "{page:?} links to {target}");
            links += 1;
        }
    }
    assert!(links > 10);
}
