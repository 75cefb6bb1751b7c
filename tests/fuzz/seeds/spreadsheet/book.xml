<Workbook xmlns="urn:schemas-microsoft-com:office:spreadsheet"><Styles><Style ss:ID="s"><NumberFormat ss:Format="[h]:mm"/></Style></Styles>
<Worksheet ss:Name="a"><Table><Row ss:Index="2" ss:Span="1"><Cell ss:MergeAcross="1" ss:MergeDown="1"><Data ss:Type="String">a&#10;<B>b</B></Data>
<Comment><Data>c</Data></Comment></Cell><Cell ss:Index="4" ss:StyleID="s"><Data ss:Type="DateTime">1900-01-01T12:00:00.000</Data></Cell></Row>
<Row><Cell ss:Formula="=1"/><Cell><Data ss:Type="Number">1</Data></Cell><Cell><Data ss:Type="Boolean">1</Data></Cell><Cell><Data ss:Type="Error">#N/A</Data></Cell></Row>
</Table><WorksheetOptions><Visible>SheetHidden</Visible></WorksheetOptions></Worksheet></Workbook>
