//! A made-up line in each format, at the full length that its maker documents.

pub(crate) struct Format {
    pub(crate) name: &'static str,
    /// What the reader should call it.
    pub(crate) known_as: &'static str,
    pub(crate) header: &'static str,
    /// `SS` is the second, and `HOST`, `PATH`, `STATUS` and `SIZE` are what they say.
    pub(crate) line: &'static str,
}

const fn format(name: &'static str, known_as: &'static str, line: &'static str) -> Format {
    Format { name, known_as, header: "", line }
}

const COMBINED: &str = "Common or Combined";

pub(crate) const FORMATS: [Format; 31] = [
    format(
        "Istio in Kubernetes",
        "Istio",
        r#"2024-03-05T10:00:SS.6Z stdout F [2024-03-05T10:00:SS.310Z] "GET PATH HTTP/1.1" STATUS - via_upstream - "-" 0 SIZE 4 4 "-" "-" "0123-4567" "HOST""#,
    ),
    format(
        "JSON with a duration",
        "JSON",
        r#"{"date":"2024-03-05T10:00:SSZ","time":0.023,"url":"PATH","status":STATUS,"size":SIZE}"#,
    ),
    format(
        "common",
        COMBINED,
        r#"2001:db8::1 - Jo Doe [05/Mar/2024:10:00:SS +0000] "GET PATH HTTP/1.0" STATUS SIZE"#,
    ),
    format(
        "combined",
        COMBINED,
        r#"192.0.2.1 - - [05/Mar/2024:10:00:SS +0000] "GET PATH HTTP/1.1" STATUS SIZE "https://www.example/start" "AGENT""#,
    ),
    format(
        "more fields",
        COMBINED,
        r#"192.0.2.1, 192.0.2.2 - - [2024-03-05T10:00:SS+00:00]  77 [PORT 80] "x" "GET PATH HTTP/1.1" STATUS SIZE 1500"#,
    ),
    format(
        "syslog",
        COMBINED,
        r#"Mar  5 10:00:SS web nginx[4242]: 192.0.2.1 - - [05/Mar/2024:10:00:SS +0000] "GET PATH HTTP/1.1" STATUS SIZE "-" "-""#,
    ),
    format(
        "Traefik",
        COMBINED,
        r#"192.0.2.1 - - [05/Mar/2024:10:00:SS +0000] "GET PATH HTTP/2.0" STATUS SIZE "-" "-" 12 "web@docker" "http://192.0.2.9:80" 2ms"#,
    ),
    format(
        "vhost_combined",
        "Apache's vhost_combined",
        r#"HOST:443 192.0.2.1 - - [05/Mar/2024:10:00:SS +0000] "GET PATH HTTP/1.1" STATUS SIZE "-" "AGENT""#,
    ),
    format(
        "lighttpd",
        "lighttpd",
        r#"192.0.2.1 HOST - [05/Mar/2024:10:00:SS +0000] "GET PATH HTTP/1.1" STATUS SIZE "-" "AGENT""#,
    ),
    format(
        "Squid",
        "Squid",
        "17096328SS.123     48 192.0.2.1 TCP_MEM_HIT/STATUS SIZE GET http://HOSTPATH - HIER_NONE/- text/html",
    ),
    format(
        "HAProxy",
        "HAProxy",
        r#"Mar  5 10:00:SS lb haproxy[68]: 192.0.2.1:55008 [05/Mar/2024:10:00:SS.584] fe~ be/s1 0/0/0/7/7 STATUS SIZE - - ---- 5/4/0/1/0 0/0 {a b|c} {} "GET PATH HTTP/1.1" 0/0/0/0/0 x/TLSv1.3/TLS_AES_256_GCM_SHA384"#,
    ),
    format(
        "ELB",
        "AWS ELB",
        r#"2024-03-05T10:00:SS.945958Z lb 192.0.2.1:2817 192.0.2.9:80 0.000073 0.001048 0.000057 STATUS 200 0 SIZE "GET http://HOST:80PATH HTTP/1.1" "AGENT" - -"#,
    ),
    format(
        "ALB",
        "AWS ALB",
        r#"h2 2024-03-05T10:00:SS.186641Z app/lb/50dc6c495c0c9188 192.0.2.1:48160 192.0.2.9:9000 0.000 0.002 0.000 STATUS 200 90 SIZE "GET https://HOST:443PATH HTTP/2.0" "AGENT" ECDHE-RSA-AES128-GCM-SHA256 TLSv1.2 arn:aws:elasticloadbalancing:us-east-2:000000000000:targetgroup/web/0123456789abcdef "Root=1-00000000-0123456789abcdef01234567" "-" "-" 1 2024-03-05T10:00:SS.184000Z "forward" "-" "-" "192.0.2.9:9000" "200" "-" "-" TID_0123456789abcdef"#,
    ),
    format(
        "S3",
        "AWS S3",
        r#"0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef HOST [05/Mar/2024:10:00:SS +0000] 192.0.2.1 - 0123456789ABCDEF REST.GET.OBJECT key "GET PATH HTTP/1.1" STATUS - SIZE SIZE 7 6 "-" "AGENT" - aG9zdCBpZCBob3N0IGlkIGhvc3QgaWQgaG9zdCBpZA== - TLS_AES_128_GCM_SHA256 - s3.example TLSv1.3 - -"#,
    ),
    format(
        "Envoy",
        "Envoy",
        r#"[2024-03-05T10:00:SS.310Z] "GET PATH HTTP/2" STATUS - 154 SIZE 226 100 "192.0.2.1" "AGENT" "0123-4567" "HOST" "tcp://192.0.2.9:80""#,
    ),
    format(
        "Istio",
        "Istio",
        r#"[2024-03-05T10:00:SS.310Z] "GET PATH HTTP/1.1" STATUS - via_upstream - "-" 0 SIZE 4 4 "-" "AGENT" "0123-4567" "HOST" "192.0.2.9:80" inbound|80||"#,
    ),
    format(
        "Kubernetes",
        COMBINED,
        r#"2024-03-05T10:00:SS.669794202Z stdout F 192.0.2.1 - - [05/Mar/2024:10:00:SS +0000] "GET PATH HTTP/1.1" STATUS SIZE "-" "AGENT""#,
    ),
    format(
        "Docker",
        COMBINED,
        r#"{"log":"192.0.2.1 - - [05/Mar/2024:10:00:SS +0000] \"GET PATH HTTP/1.1\" STATUS SIZE \"-\" \"AGENT\"\n","stream":"stdout","time":"2024-03-05T10:00:SS.1Z"}"#,
    ),
    format(
        "JSON in Docker",
        "JSON",
        r#"{"log":"{\"time\":\"2024-03-05T10:00:SSZ\",\"uri\":\"PATH\",\"status\":STATUS,\"bytes\":SIZE}\n","stream":"stdout","time":"2020-01-01T00:00:00Z"}"#,
    ),
    format(
        "nginx's JSON",
        "JSON",
        r#"{"time_local":"05/Mar/2024:10:00:SS +0000","host":"HOST","remote_addr":"192.0.2.1","request":"GET PATH HTTP/1.1","status":"STATUS","bytes_sent":"99999","body_bytes_sent":"SIZE","request_time":"0.001","http_referrer":"","http_user_agent":"AGENT"}"#,
    ),
    format(
        "Caddy",
        "JSON",
        r#"{"level":"info","ts":17096328SS.8155608,"logger":"http.log.access.log0","msg":"handled request","request":{"remote_ip":"192.0.2.1","remote_port":"41342","client_ip":"192.0.2.1","proto":"HTTP/2.0","method":"GET","host":"HOST","uri":"PATH","headers":{"User-Agent":["AGENT"],"Accept":["*/*"],"Accept-Encoding":["gzip, deflate, br"]},"tls":{"resumed":false,"version":772,"cipher_suite":4865,"proto":"h2","server_name":"x"}},"bytes_read":0,"user_id":"","duration":0.000929675,"size":SIZE,"status":STATUS,"resp_headers":{"Server":["Caddy"],"Etag":["\"abc\""],"Content-Type":["text/html; charset=utf-8"],"Accept-Ranges":["bytes"]}}"#,
    ),
    format(
        "Traefik's JSON",
        "JSON",
        r#"{"ClientAddr":"192.0.2.1:5000","ClientHost":"192.0.2.1","ClientPort":"5000","ClientUsername":"-","DownstreamContentSize":SIZE,"DownstreamStatus":STATUS,"Duration":402113,"OriginContentSize":1,"OriginDuration":381002,"OriginStatus":200,"Overhead":21111,"RequestAddr":"HOST","RequestContentSize":0,"RequestCount":1,"RequestHost":"HOST","RequestMethod":"GET","RequestPath":"PATH","RequestPort":"-","RequestProtocol":"HTTP/1.1","RequestScheme":"http","RetryAttempts":0,"RouterName":"web@docker","ServiceAddr":"192.0.2.9:80","ServiceName":"web@docker","ServiceURL":"http://192.0.2.9:80","StartLocal":"2024-03-05T10:00:SS.773360139Z","StartUTC":"2024-03-05T10:00:SS.773360139Z","entryPointName":"web","level":"info","msg":"","time":"2024-03-05T10:00:SSZ"}"#,
    ),
    format(
        "JSON without a client",
        "JSON",
        r#"{"ts":17096328SS000,"host":"HOST","path":"PATH","status":STATUS,"size":SIZE}"#,
    ),
    format(
        "Fluentd",
        "JSON",
        r#"{"time":17096328SS,"host":"192.0.2.SS","user":null,"method":"GET","path":"PATH","code":STATUS,"size":SIZE}"#,
    ),
    format(
        "Logstash",
        "JSON",
        r#"{"@timestamp":"2024-03-05T10:00:SS.000Z","message":"all of it","path":"/var/log/access.log","verb":"GET","request":"PATH","response":"STATUS","bytes":SIZE}"#,
    ),
    format(
        "Elastic",
        "JSON",
        r#"{"@timestamp":"2024-03-05T10:00:SSZ","status":"info","url":{"original":"PATH","domain":"HOST"},"http.request.method":"GET","http":{"response":{"status_code":STATUS,"body":{"bytes":SIZE}}}}"#,
    ),
    format(
        "Google Cloud",
        "JSON",
        r#"{"httpRequest":{"requestMethod":"GET","requestUrl":"https://HOSTPATH","status":STATUS,"responseSize":"SIZE"},"timestamp":"2024-03-05T10:00:SS.1Z"}"#,
    ),
    Format {
        header: "#Software: Microsoft Internet Information Services 10.0\r\n#Version: 1.0\r\n#Fields: date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip cs(User-Agent) cs-host sc-status sc-substatus sc-win32-status sc-bytes cs-bytes time-taken\r\n",
        ..format(
            "IIS",
            "W3C",
            "2024-03-05 10:00:SS 192.0.2.9 GET PATH - 443 - 192.0.2.1 Mozilla/5.0+(X11;+Linux+x86_64) HOST STATUS 0 0 SIZE 310 4\r",
        )
    },
    Format {
        header: "#Version: 1.0\n#Fields: date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem sc-status cs(Referer) cs(User-Agent) cs-uri-query cs(Cookie) x-edge-result-type x-edge-request-id x-host-header cs-protocol cs-bytes time-taken x-forwarded-for ssl-protocol ssl-cipher x-edge-response-result-type cs-protocol-version fle-status fle-encrypted-fields c-port time-to-first-byte x-edge-detailed-result-type sc-content-type sc-content-len sc-range-start sc-range-end\n",
        ..format(
            "CloudFront",
            "W3C",
            "2024-03-05\t10:00:SS\tAAA1-C1\t99999\t192.0.2.1\tGET\td1.cdn.example\tPATH\tSTATUS\t-\tAGENT\t-\t-\tHit\tcmVxdWVzdCBpZCByZXF1ZXN0IGlkIHJlcXVlc3QgaWQgcmVxdWVzdA==\tHOST\thttps\t23\t0.001\t-\tTLSv1.3\tTLS_AES_128_GCM_SHA256\tHit\tHTTP/2.0\t-\t-\t11040\t0.001\tHit\ttext/html\tSIZE\t-\t-",
        )
    },
    Format {
        header: "host\tlogname\ttime\tmethod\turl\tresponse\tbytes\treferer\tuseragent\n",
        ..format("tabs", "a table", "clientSS.example\t-\t17096328SS\tGET\tPATH\tSTATUS\tSIZE")
    },
    Format {
        header: "\u{feff}Agent,Timestamp,Client IP,Host,URL,Status Code,Bytes\n",
        ..format(
            "commas",
            "a table",
            r#""a ""b"", c",2024-03-05 10:00:SS,192.0.2.1,HOST,"PATH",STATUS,"SIZE""#,
        )
    },
];

impl Format {
    pub(crate) fn line(
        &self,
        second: u64,
        host: &str,
        path: &str,
        status: u16,
        size: u64,
    ) -> String {
        let agent = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/122.0.0.0 Safari/537.36";
        let line = self.line.replace("SS", &format!("{second:02}")).replace("HOST", host);
        let line = line.replace("STATUS", &status.to_string()).replace("SIZE", &size.to_string());
        line.replace("AGENT", agent).replace("PATH", path) + "\n"
    }
}
