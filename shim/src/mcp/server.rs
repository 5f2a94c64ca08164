//! The handler that rmcp calls.

use std::panic::AssertUnwindSafe;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::anyhow;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use cleat_proto::config::KnownSettings;
use cleat_proto::text::first_chars;
use cleat_proto::v2::{Call, Report, Welcome, field};
use futures_util::FutureExt;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    JsonObject, ListToolsResult, PaginatedRequestParams, ProgressNotificationParam,
    ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};

use super::instructions;
use super::tool::Tool;
use super::tools::TOOLS;
use crate::client::Client;
use crate::window;

/// How often a waiting call reports progress, which keeps clients from giving up on it.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

pub struct Server {
    client: Client,
    /// The config as JSON, from which some arguments take their defaults.
    settings: serde_json::Value,
    instructions: String,
    /// What the first result says about earlier sessions. Not every client shows instructions.
    first_notices: Mutex<Vec<String>>,
}

impl Server {
    pub async fn new(client: Client) -> Self {
        // If the daemon cannot be reached, each call says why, which a failed start-up would not.
        let welcome = client.invoke(Welcome::default()).await.unwrap_or_default();
        let settings = KnownSettings::load(&client.paths().config);
        let notices = [instructions::earlier_sessions(&welcome), settings.notice()];
        let first_notices = Mutex::new(notices.into_iter().flatten().collect());
        let settings = serde_json::json!(settings.config);
        Self { client, settings, instructions: instructions::text(&welcome), first_notices }
    }

    async fn call(&self, tool: &Tool, arguments: JsonObject) -> anyhow::Result<Report> {
        let mut report = match tool.call(arguments, &self.settings)? {
            Call::Describe(call) => window::show(&self.client, call).await?,
            call => self.client.invoke(call).await?,
        };
        report.add_notices(
            self.first_notices.lock().unwrap_or_else(PoisonError::into_inner).drain(..),
        );
        report.add_notices(self.client.take_loss_notice());
        Ok(report)
    }
}

/// Reports progress for ever, if the client asked for it.
async fn report_progress(context: &RequestContext<RoleServer>) -> std::convert::Infallible {
    if let Some(token) = context.meta.get_progress_token() {
        for round in 1.. {
            tokio::time::sleep(PROGRESS_INTERVAL).await;
            let seconds = (PROGRESS_INTERVAL * round).as_secs_f64();
            let progress = ProgressNotificationParam::new(token.clone(), seconds)
                .with_message(format!("waited {seconds} s"));
            let _ = context.peer.notify_progress(progress).await;
        }
    }
    std::future::pending().await
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("cleat", cleat_proto::VERSION))
            .with_instructions(&self.instructions)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(
            TOOLS.iter().map(|tool| tool.describe(&self.settings)).collect(),
        ))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some(tool) = TOOLS.iter().find(|tool| tool.name == request.name) else {
            let names = TOOLS.iter().map(|tool| tool.name).collect::<Vec<_>>().join(", ");
            return Err(ErrorData::invalid_params(
                format!(
                    "There is no tool {}. The tools: {names}.",
                    first_chars(&request.name, 100)
                ),
                None,
            ));
        };
        // rmcp neither stops a cancelled handler nor replies for one that panics.
        let call =
            AssertUnwindSafe(self.call(tool, request.arguments.unwrap_or_default())).catch_unwind();
        let outcome = tokio::select! {
            biased;
            () = context.ct.cancelled() => Err(anyhow!("The call was cancelled.")),
            outcome = call => {
                outcome.unwrap_or_else(|_| Err(anyhow!("cleat-mcp hit an internal fault.")))
            }
            never = report_progress(&context) => match never {},
        };
        Ok(match outcome {
            Ok(report) => {
                let image = field!(report, Png)
                    .map(|png| ContentBlock::image(BASE64_STANDARD.encode(png), "image/png"));
                let text = ContentBlock::text(report.into_json().to_string());
                CallToolResult::success([text].into_iter().chain(image).collect())
            }
            Err(reason) => CallToolResult::error(vec![ContentBlock::text(reason.to_string())]),
        }
        .into())
    }
}
