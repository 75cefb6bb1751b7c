<?xml version="1.0"?><!DOCTYPE orders [<!ENTITY e "x">]>
<o:orders xmlns:o="u"><header known="1"/>
<o:order id="1>"><a>1.5</a><b c='&#233;'>x&amp;<![CDATA[</o:order>]]></b><l n="1"><t>é</t><t/></l><l xsi:nil="true"/></o:order>
<!-- <o:order> --><o:order id="2"><g:a>1</g:a><a>2</a><p>a <b>b</b> c</p><?pi ?></o:order><o:order/>
</o:orders>
