//! What a process was started with, in the form of macOS's `KERN_PROCARGS2`: the number of
//! arguments, the program's path, some NULs, and then the arguments and the environment.

#[derive(Debug, PartialEq)]
pub struct StartBlock {
    pub arguments: Vec<String>,
    pub environment: Vec<String>,
}

impl StartBlock {
    pub fn parse(block: &[u8]) -> Option<Self> {
        let (count, rest) = block.split_first_chunk()?;
        let texts = rest.split(|&byte| byte == 0).skip(1).skip_while(|text| text.is_empty());
        let mut texts = texts.map(|text| String::from_utf8_lossy(text).into_owned());
        Some(Self {
            arguments: texts.by_ref().take(u32::from_ne_bytes(*count) as usize).collect(),
            environment: texts.take_while(|text| !text.is_empty()).collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_count_divides_the_arguments_from_the_environment() {
        let block = [&3u32.to_ne_bytes()[..], b"/bin/bash\0\0\0bash\0\0script\0A=1\0\0own=x\0"];
        let parsed = StartBlock::parse(&block.concat()).unwrap();
        assert_eq!(parsed.arguments, ["bash", "", "script"]);
        assert_eq!(parsed.environment, ["A=1"]);
        assert_eq!(StartBlock::parse(b"\0"), None);
    }
}
