select p.vbeln, p.posnr, sap_date(cast(k.audat as text)) as day, k.kunnr, p.matnr, k.waerk, p.kwmeng, p.netwr
from dwh.raw_vbap p join dwh.raw_vbak k on k.vbeln = p.vbeln
