import java.io.*;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.sql.*;
import java.time.LocalDateTime;
import java.util.*;
import org.h2.api.IntervalQualifier;
import org.h2.value.*;

/**
 * Runs each line of the input, which is a statement in hexadecimal. It answers with a line for each row, and then with
 * "=" and a count, or "!" and an error. A cell is its text in hexadecimal, or "-" for NULL.
 */
public class Bridge {
    static final HexFormat HEX = HexFormat.of();

    public static void main(String[] arguments) throws Exception {
        // H2 looks for the functions below through this loader.
        Thread.currentThread().setContextClassLoader(Bridge.class.getClassLoader());
        boolean isOracle = arguments[0].equals("oracle");
        String settings = isOracle ? "MODE=Oracle;DEFAULT_NULL_ORDERING=HIGH" : "NON_KEYWORDS=VALUE";
        Connection connection = DriverManager.getConnection("jdbc:h2:mem:;" + settings);
        for (var method : (isOracle ? Oracle.class : Hana.class).getDeclaredMethods()) {
            String alias = "CREATE ALIAS IF NOT EXISTS %s DETERMINISTIC FOR '%s.%s'";
            connection.createStatement().execute(alias.formatted(method.getName(), method.getDeclaringClass().getName(), method.getName()));
        }
        connection.createStatement().execute("CREATE VIEW DUMMY AS SELECT 'X' AS DUMMY");
        connection.setAutoCommit(false);
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; System.out.flush()) {
            try (Statement statement = connection.createStatement()) {
                boolean hasRows = statement.execute(new String(HEX.parseHex(line), StandardCharsets.UTF_8));
                while (hasRows && statement.getResultSet().next()) {
                    System.out.println(cells(statement.getResultSet()));
                }
                System.out.println("=" + Math.max(statement.getUpdateCount(), 0));
            } catch (SQLException error) {
                System.out.println("!" + hex(error.getMessage()));
            }
        }
    }

    static String hex(String text) {
        return HEX.formatHex(text.getBytes(StandardCharsets.UTF_8));
    }

    static String cells(ResultSet row) throws SQLException {
        StringJoiner cells = new StringJoiner(" ", ":", "");
        for (int position = 1; position <= row.getMetaData().getColumnCount(); position++) {
            Object value = row.getObject(position);
            if (value instanceof byte[] || value instanceof Blob) {
                cells.add(hex("\\x" + HEX.formatHex(row.getBytes(position))));
            } else {
                cells.add(value == null ? "-" : hex(value instanceof BigDecimal number ? number.toPlainString() : row.getString(position)));
            }
        }
        return cells.toString();
    }

    static byte[] sha256(byte[]... parts) throws Exception {
        MessageDigest digest = MessageDigest.getInstance("SHA-256");
        for (byte[] part : parts) {
            if (part == null) return null;
            digest.update(part);
        }
        return digest.digest();
    }

    public static class Oracle {
        public static byte[] STANDARD_HASH(String text, String algorithm) throws Exception {
            return sha256(text == null ? null : text.getBytes(StandardCharsets.UTF_8));
        }

        public static BigDecimal TO_NUMBER(String digits, String format) {
            return digits == null ? null : new BigDecimal(new BigInteger(digits, 16));
        }

        public static byte[] RAW_OF_HEX(String digits) {
            return HEX.parseHex(digits);
        }

        public static BigDecimal COMPARE_LOBS(String left, String right) {
            return left == null || right == null ? null : BigDecimal.valueOf(left.compareTo(right));
        }

        public static String TO_CLOB(String text) {
            return text;
        }

        public static byte[] TO_BLOB(byte[] bytes) {
            return bytes;
        }

        public static Value NUMTODSINTERVAL(BigDecimal count, String unit) {
            if (count == null) return ValueNull.INSTANCE;
            long seconds = unit.equals("DAY") ? 86400 : unit.equals("MINUTE") ? 60 : 1;
            BigDecimal total = count.abs().multiply(BigDecimal.valueOf(seconds));
            long nanoseconds = total.remainder(BigDecimal.ONE).movePointRight(9).longValue();
            return ValueInterval.from(IntervalQualifier.SECOND, count.signum() < 0, total.longValue(), nanoseconds);
        }
    }

    public static class Hana {
        public static byte[] HASH_SHA256(byte[]... parts) throws Exception {
            return sha256(parts);
        }

        public static byte[] TO_BINARY(String text) {
            return text == null ? null : text.getBytes(StandardCharsets.UTF_8);
        }

        public static byte[] STRTOBIN(String text, String encoding) {
            return TO_BINARY(text);
        }

        public static String BINTOHEX(byte[] bytes) {
            return bytes == null ? null : HEX.formatHex(bytes).toUpperCase();
        }

        public static Long HEXTONUM(String digits, int sign) {
            return digits == null ? null : Long.parseUnsignedLong(digits, 16);
        }

        public static String TO_NVARCHAR(String text) {
            return text;
        }

        public static String TO_NCLOB(String text) {
            return text;
        }

        public static Integer TO_INTEGER(String text) {
            return text == null ? null : Integer.valueOf(text);
        }

        public static BigDecimal TO_DECIMAL(BigDecimal number) {
            return number;
        }

        public static LocalDateTime TO_TIMESTAMP(LocalDateTime moment) {
            return moment;
        }

        public static LocalDateTime ADD_NANO100(LocalDateTime moment, Long count) {
            return moment == null || count == null ? null : moment.plusNanos(count * 100);
        }
    }
}
