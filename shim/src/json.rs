//! Results as JSON, under the names that the MCP tools and `cleatctl --json` share.

use cleat_proto::{Field, FileChanges, Report};
use serde_json::{Map, Value, json};

/// The JSON object for a report.
pub fn from_report(report: Report) -> Value {
    let mut object = Map::new();
    let mut put = |name: &str, value: Value| drop(object.insert(name.into(), value));
    for field in report.0 {
        match field {
            Field::Stdout(text) => put("stdout", text.into()),
            Field::Output(text) => put("output", text.into()),
            Field::StdoutExact(text) => put("stdout_exact", text.into()),
            Field::ExitCode(status) => put("exit_code", status.into()),
            Field::Completed(completed) => put("completed", completed.into()),
            Field::State(state) => put("state", state.to_string().into()),
            Field::Cwd(path) => put("cwd", path.into()),
            Field::DurationMs(time) => put("duration_ms", time.into()),
            Field::CommandId(id) => put("command_id", id.into()),
            Field::Truncated { total_lines, total_bytes } => {
                put("truncated", true.into());
                put("total_lines", total_lines.into());
                put("total_bytes", total_bytes.into());
            }
            Field::Screen(text) => put("screen", text.into()),
            Field::Cursor(x, y) => put("cursor", json!([x, y])),
            Field::Size(size) => put("size", json!([size.cols.get(), size.rows.get()])),
            Field::Resized(size) => {
                put("cols", size.cols.get().into());
                put("rows", size.rows.get().into());
            }
            Field::FilesChanged(changes) => put("files_changed", from_changes(changes)),
            Field::WatchRoot(root) => put("watch_root", root.into()),
            Field::Recovered(rung) => put("recovered", rung.to_string().into()),
            Field::SpoofedMarks(count) => put("spoofed_marks", count.into()),
            Field::Notices(notices) => put("notices", notices.into()),
            Field::Session(name) => put("session", name.to_string().into()),
            Field::Id(id) => put("id", id.to_string().into()),
            Field::Project(path) => put("project", path.into()),
            Field::Pid(pid) => put("pid", pid.into()),
            Field::Command(text) => put("command", text.into()),
            Field::Closed => put("closed", true.into()),
            Field::Version(version) => put("version", version.into()),
            Field::Sessions(sessions) => {
                put("sessions", sessions.into_iter().map(from_report).collect())
            }
            Field::SessionCount(count) => put("sessions", count.into()),
            Field::Socket(path) => put("socket", path.into()),
            Field::Config(path) => put("config", path.into()),
            Field::Shell(shell) => put("shell", shell.into()),
            Field::YourDefault | Field::Png(_) | Field::AgeMs(_) | Field::Viewers(_) => {}
            Field::Highlighted(runs) => put("highlighted", runs.into()),
            Field::OpenedIn(window) => put("opened_in", window.into()),

            Field::Pipestatus(statuses) => put("pipestatus", statuses.into()),
            Field::Ports(ports) => put("ports", ports.into()),
            Field::Inside(opener) => put("inside", opener.into()),
            Field::Matched(matched) => put("matched", matched.into()),
            Field::History(commands) => {
                put("history", commands.into_iter().map(from_report).collect())
            }
            Field::By(role) => put("by", role.to_string().into()),
            Field::StartedMs(time) => put("started_ms", time.into()),
        }
    }
    object.into()
}

fn from_changes(FileChanges { created, modified, deleted, truncated }: FileChanges) -> Value {
    let mut object = json!({"created": created, "modified": modified, "deleted": deleted});
    if truncated {
        object["truncated"] = true.into();
    }
    object
}
