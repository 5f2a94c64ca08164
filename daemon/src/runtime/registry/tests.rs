use std::time::Duration;

use super::*;

fn agent(id: u64) -> Identity {
    let directory = OsString::from("/project");
    Identity {
        id: ClientId(id),
        role: Role::Agent,
        project: directory.clone(),
        directory,
        environment: Vec::new(),
        pinned: None,
        inside: None,
        umask: Default::default(),
    }
}

fn at(seconds: u64) -> Moment {
    Moment::default() + Duration::from_secs(seconds)
}

/// A registry with one session, which is the default of `holder`.
fn held_by(holder: &Identity) -> (Registry, SessionId) {
    let mut registry = Registry::default();
    let id = registry.insert(holder, 1, default_name(1).unwrap(), None, true, None).id;
    registry.note_use(holder, id, at(1)).unwrap();
    (registry, id)
}

#[test]
fn only_the_return_of_a_holder_has_to_be_saved() {
    let (mut registry, _) = held_by(&agent(1));
    assert!(registry.note_connected(agent(1).into(), None));
    assert!(!registry.note_connected(agent(1).into(), None));
    assert!(!registry.note_connected(agent(2).into(), None));
}

#[test]
fn a_retry_is_not_made_again_after_another_agent_has_taken_the_default_over() {
    let (first, second) = (agent(1), agent(2));
    let (mut registry, id) = held_by(&first);
    registry.note_connected(second.clone().into(), None);
    registry.note_use(&second, id, at(3)).unwrap();
    let is_refused = |client: &Identity, sent| {
        registry.may_have_reached_ended_session(client, &Target::Default, (client.id, 2), at(sent))
    };
    assert!(is_refused(&first, 2));
    assert!(!is_refused(&first, 4));
    assert!(!is_refused(&second, 2));
}

#[test]
fn only_the_names_that_the_daemon_gives_are_those_of_default_shells() {
    let names = ["main", "main-0", "main-1", "main-2", "main-02", "main-10", "main-x", "web"];
    let defaults = names.into_iter().filter(|name| is_default_name(&name.parse().unwrap()));
    assert_eq!(defaults.collect::<Vec<_>>(), ["main", "main-2", "main-10"]);
}
