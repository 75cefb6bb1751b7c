<r><status>ok</status><items><item><known>1</known><item>2</item></item><item><a>1</b></item><item a="1"></items></r>
