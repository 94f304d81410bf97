import { resolverWith } from "../support/resolver.ts";
import { udpCases } from "./udp-cases.ts";

udpCases({ resolverWith, subnet: "127.0.0", server6: "::1", client6: "::1", overTcpToo: true });
