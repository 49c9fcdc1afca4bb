use crate::checks::descriptors;

#[test]
fn each_runbook_fills_every_section_and_explains_every_reason() {
    for check in descriptors() {
        assert!(check.runbook.starts_with(&format!("# {}\n", check.alert)), "{}", check.alert);
        let sections: Vec<_> =
            check.runbook.split("\n## ").skip(1).filter_map(|it| it.split_once('\n')).collect();
        let headings: Vec<_> = sections
            .iter()
            .filter(|(_, text)| text.len() > 60)
            .map(|(heading, _)| *heading)
            .collect();
        assert_eq!(
            headings,
            ["Meaning", "Impact", "Diagnosis", "Mitigation", "When it is harmless"],
            "{}",
            check.name
        );
        for reason in check.reasons {
            assert!(
                check.runbook.contains(&format!("| `{reason}` |")),
                "{} lacks {reason}",
                check.name
            );
        }
    }
}
