//! An MCP client that drives a real `cleat-mcp`.

use std::cell::{Cell, RefCell};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;

use serde_json::{Value, json};

use super::{PATIENCE, assert_has, until_exists};

/// A `cleat-mcp` process, spoken to as an MCP client would. Dropping it kills the process.
pub struct Agent {
    pub process: Child,
    /// The result of `initialize`.
    pub hello: Value,
    incoming: mpsc::Receiver<Value>,
    /// Messages that arrived while another was awaited.
    pub unclaimed: RefCell<Vec<Value>>,
    last_id: Cell<u64>,
}

impl Agent {
    /// Starts the server, without any handshake.
    pub fn spawn(command: &mut Command) -> Self {
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let (sender, incoming) = mpsc::channel();
        std::thread::spawn(move || {
            lines
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(serde_json::from_str(&line).unwrap()))
        });
        Self {
            process,
            hello: Value::Null,
            incoming,
            unclaimed: RefCell::default(),
            last_id: Cell::new(0),
        }
    }

    /// Starts the server, and does MCP's `initialize` handshake.
    pub fn start(command: &mut Command) -> Self {
        let mut agent = Self::spawn(command);
        let client = json!({"name": "test", "version": "1"});
        agent.hello = agent.request(
            "initialize",
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}),
        );
        agent.send(json!({"method": "notifications/initialized"}));
        agent
    }

    pub fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.process.stdin.as_ref().unwrap().write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    /// Sends a request, and returns its id without waiting.
    pub fn begin_request(&self, method: &str, params: Value) -> u64 {
        self.last_id.update(|id| id + 1);
        self.send(json!({"id": self.last_id.get(), "method": method, "params": params}));
        self.last_id.get()
    }

    /// Waits for the first message that is `wanted`, for as long as the longest calls may take.
    #[track_caller]
    pub fn receive(&self, wanted: impl Fn(&Value) -> bool) -> Value {
        let mut unclaimed = self.unclaimed.borrow_mut();
        loop {
            if let Some(index) = unclaimed.iter().position(&wanted) {
                return unclaimed.remove(index);
            }
            unclaimed
                .push(self.incoming.recv_timeout(4 * PATIENCE).expect("a message from cleat-mcp"));
        }
    }

    /// The result of a request that must not fail.
    #[track_caller]
    pub fn request(&self, method: &str, params: Value) -> Value {
        let id = self.begin_request(method, params);
        let mut reply = self.receive(|message| message["id"] == id);
        assert!(reply["error"].is_null(), "{method} gave {reply}");
        reply["result"].take()
    }

    /// Starts a tool call. Short default timeouts are lengthened, for the sake of busy machines.
    pub fn begin(&self, tool: &str, mut arguments: Value) -> u64 {
        if matches!(tool, "send_keys" | "read_output") && arguments.get("timeout").is_none() {
            arguments["timeout"] = PATIENCE.as_secs().into();
        }
        self.begin_request("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// The result of a tool call, or the text of its refusal.
    #[track_caller]
    pub fn finish(&self, id: u64) -> Result<Value, String> {
        let reply = self.receive(|message| message["id"] == id);
        let text =
            reply["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{reply}"));
        if reply["result"]["isError"] == true {
            Err(text.into())
        } else {
            Ok(serde_json::from_str(text).unwrap())
        }
    }

    /// The result of a tool call that must not be refused.
    #[track_caller]
    pub fn call(&self, tool: &str, arguments: Value) -> Value {
        self.finish(self.begin(tool, arguments)).unwrap()
    }

    /// The message of a tool call that must be refused.
    #[track_caller]
    pub fn refusal(&self, tool: &str, arguments: Value) -> String {
        self.finish(self.begin(tool, arguments)).unwrap_err()
    }

    #[track_caller]
    pub fn run(&self, command: &str) -> Value {
        self.run_with(command, json!({}))
    }

    /// Calls `run_command` with more `arguments`.
    #[track_caller]
    pub fn run_with(&self, command: &str, mut arguments: Value) -> Value {
        arguments["command"] = command.into();
        self.call("run_command", arguments)
    }

    /// Starts a command that prints `ready` and goes on, and returns once it has printed that.
    #[track_caller]
    pub fn leave_running(&self, command: &str) -> Value {
        // A shell that is still starting would otherwise use up the command's timeout.
        self.out("true");
        let result = self.run_with(command, json!({"pattern": "ready"}));
        assert_has(&result, json!({"matched": true, "completed": false}));
        result
    }

    /// Starts a command in `session` that waits for a file of the same name, and then runs `rest`.
    #[track_caller]
    pub fn leave_waiting(&self, session: &str, rest: &str) {
        let command = format!("echo ready; {}; {rest}", until_exists(session));
        let result = self.run_with(&command, json!({"session": session, "pattern": "ready"}));
        assert_has(&result, json!({"matched": true, "completed": false}));
    }

    /// The output of a command that must succeed.
    #[track_caller]
    pub fn out(&self, command: &str) -> String {
        let result = self.run(command);
        assert_eq!(result["exit_code"], 0, "{command} gave {result}");
        result["stdout"].as_str().unwrap().into()
    }

    /// The names in `list_sessions`.
    #[track_caller]
    pub fn session_names(&self) -> Vec<String> {
        let listed = self.call("list_sessions", json!({}));
        let sessions = listed["sessions"].as_array().unwrap();
        sessions.iter().map(|session| session["session"].as_str().unwrap().into()).collect()
    }

    /// Types a line.
    #[track_caller]
    pub fn enter(&self, keys: &str) -> Value {
        self.call("send_keys", json!({"keys": keys, "enter": true}))
    }

    /// The default session's screen. Tests also call this to know that their earlier calls have
    /// reached that session, and that its shell has drawn a prompt if one was due.
    #[track_caller]
    pub fn screen(&self) -> String {
        self.call("read_screen", json!({}))["screen"].as_str().unwrap().into()
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
