"""The Source for Feishu and Lark."""
