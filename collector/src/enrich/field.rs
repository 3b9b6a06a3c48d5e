//! Protobuf field numbers of the trace messages that enrichment rewrites.

pub const RESOURCE_ATTRIBUTE: u32 = 1;
pub const SCOPE_ATTRIBUTE: u32 = 3;

pub const TRACE_ID: u32 = 1;
pub const SPAN_ID: u32 = 2;
pub const PARENT_ID: u32 = 4;
pub const NAME: u32 = 5;
pub const START: u32 = 7;
pub const END: u32 = 8;
pub const ATTRIBUTE: u32 = 9;
pub const DROPPED_ATTRIBUTES: u32 = 10;
pub const EVENT: u32 = 11;
pub const LINK: u32 = 13;
pub const STATUS: u32 = 15;

pub const EVENT_NAME: u32 = 2;
pub const EVENT_ATTRIBUTE: u32 = 3;
pub const LINK_ATTRIBUTE: u32 = 4;
pub const STATUS_MESSAGE: u32 = 2;
